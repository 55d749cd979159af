-- Readers of an RReadWriteLock. Each has a field in the hash, and lives as long as its markers do.
--
-- takes common/builtins: call try_call digits
-- takes common/foreign: NO_KEY NO_TTL prolong
-- takes redisson/names: READ_WRITE_CHANNEL WAKE_ONE marker_of
-- takes redisson/turns: free
-- gives: reader_ttl keep_reader release_reader

local SAMPLE = 16
local UNKNOWN = 1 / 0 -- so that it is the longest

-- While a slot migrates, a marker that is not here may be on the other node. Redis then refuses a
-- command that names both it and the hash.
local function marker_ttl(key, marker)
    local ttl = try_call('PTTL', marker)
    if ttl == NO_KEY then
        return tonumber(try_call('EXISTS', key, marker)) and 0 or UNKNOWN
    end
    return tonumber(ttl) and ttl ~= NO_TTL and ttl + 1 or UNKNOWN
end

-- 0 for a reader that is dead.
function reader_ttl(key, owner, holds)
    local longest = 0
    for number = 1, tonumber(holds) or 0 do
        longest = math.max(longest, marker_ttl(key, marker_of(key, owner, number)))
    end
    return longest
end

local function longest_ttl(key, fields)
    local longest = 0
    for index = 1, #fields, 2 do
        longest = math.max(longest, reader_ttl(key, fields[index], fields[index + 1]))
    end
    return longest
end

-- Without its marker, the next release by any other reader would erase this one.
function keep_reader(key, id, lease)
    local marker = marker_of(key, id, 1)
    call('SET', marker, '1', 'PX', digits(math.max(lease, call('PTTL', marker), 1)))
    if call('PTTL', key) ~= NO_TTL then
        prolong(key, lease)
    end
end

-- The hash is left to last as long as its readers. In a crowd it is enough to know that one lives.
function release_reader(key, id)
    try_call('DEL', marker_of(key, id, 1))
    call('HDEL', key, id)
    local fields = call('HRANDFIELD', key, SAMPLE, 'WITHVALUES')
    local ttl = longest_ttl(key, fields)
    if #fields == 2 * SAMPLE then
        ttl = ttl > 0 and UNKNOWN or longest_ttl(key, call('HGETALL', key))
    end
    if #fields > 2 and (ttl == UNKNOWN or call('PTTL', key) == NO_TTL) then
        return
    elseif ttl > 0 then
        call('PEXPIRE', key, digits(ttl))
    else
        free(key, READ_WRITE_CHANNEL, WAKE_ONE)
    end
end
