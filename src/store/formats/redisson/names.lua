-- What Redisson calls the things that go with a lock's hash. format.c has to agree.
--
-- takes common/builtins: try_call find
-- takes common/header: sharded
-- gives: MUTEX_CHANNEL READ_WRITE_CHANNEL WAKE_ONE WAKE_ALL WRITER marker_of announce

MUTEX_CHANNEL, READ_WRITE_CHANNEL = 'redisson_lock__channel:', 'redisson_rwlock:'
WAKE_ONE, WAKE_ALL = '0', '1' -- of the threads that wait in each Redisson client
WRITER = ':write' -- after a writer's id

local function tagged(key)
    return find(key, '{', 1, true) and key or '{' .. key .. '}'
end

-- The key whose TTL is the lease of a reader's hold with this number.
function marker_of(key, owner, number)
    return tagged(key) .. ':' .. owner .. ':rwlock_timeout:' .. number
end

-- Returns whether anyone heard. In a cluster Redisson listens for either kind of message, as it
-- is set up. Waiters also ask by themselves, so a refusal must not fail the call.
function announce(channel, key, message)
    channel = channel .. tagged(key)
    local classic = try_call('PUBLISH', channel, message)
    local sharded = sharded and try_call('SPUBLISH', channel, message)
    return (tonumber(classic) or 0) + (tonumber(sharded) or 0) > 0
end
