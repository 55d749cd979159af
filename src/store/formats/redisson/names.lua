-- What Redisson calls the things that go with a lock's hash. format_redisson.c has to agree.

local MUTEX_CHANNEL, READ_WRITE_CHANNEL = 'redisson_lock__channel:', 'redisson_rwlock:'
local WAKE_ONE, WAKE_ALL = '0', '1' -- of the threads that wait in each Redisson client
local WRITER = ':write' -- after a writer's id

local function tagged(key)
    return find(key, '{', 1, true) and key or '{' .. key .. '}'
end

-- The key whose TTL is the lease of a reader's hold with this number.
local function marker_of(key, owner, number)
    return tagged(key) .. ':' .. owner .. ':rwlock_timeout:' .. number
end

-- Returns whether anyone heard. In a cluster Redisson listens for either kind of message, as it
-- is set up. Waiters also ask by themselves, so a refusal must not fail the call.
local function announce(channel, key, message)
    channel = channel .. tagged(key)
    local classic = redis.pcall('PUBLISH', channel, message)
    local sharded = wake_prefix ~= '' and redis.pcall('SPUBLISH', channel, message)
    return (tonumber(classic) or 0) + (tonumber(sharded) or 0) > 0
end
