-- Redisson's RLock, RFencedLock and RReadWriteLock: a hash from each owner to its count of holds.
-- Re-entry is local, so a claim's count is always 1.

-- A body's second byte, the modes that it conflicts with, tells the three kinds of claim apart.
local EXCLUSIVE, READ, WRITE = 1, 2, 3
local TOKEN_MAX = 2 ^ 53 - 1

-- The hash's mode, which only a read/write lock has, and what this id holds in it, if anything.
local function look_up(key, id)
    local fields = call('HMGET', key, 'mode', id, id .. WRITER)
    local mode = fields[1]
    return mode, fields[3] and WRITE or fields[2] and (mode and READ or EXCLUSIVE)
end

-- Redisson announces no downgrade, which leaves its readers asleep. We do.
local function keep(key, id, held, wanted, lease)
    if held == READ then
        keep_reader(key, id, lease)
    elseif held == WRITE and wanted == READ then
        keep_reader(key, id, math.max(lease, call('PTTL', key)))
        call('HSET', key, 'mode', 'read', id, '1')
        call('HDEL', key, id .. WRITER)
        announce(READ_WRITE_CHANNEL, key, WAKE_ALL)
    else
        prolong(key, lease)
    end
end

local function next_token(counter)
    local token = redis.pcall('INCR', counter)
    if tonumber(token) and token >= 1 and token <= TOKEN_MAX then
        return token
    elseif not redis.acl_check_cmd('INCR', counter) then
        error({ code = DENIED, text = 'INCR' })
    end
    error({ code = MISMATCH, text = 'a lock whose redisson_lock_token key is not a count' })
end

local function create(key, id, wanted, lease)
    if wanted == EXCLUSIVE then
        call('HSET', key, id, '1')
    elseif wanted == WRITE then
        call('HSET', key, 'mode', 'write', id .. WRITER, '1')
    else
        call('SET', marker_of(key, id, 1), '1', 'PX', digits(lease))
        call('HSET', key, 'mode', 'read', id, '1')
    end
    call('PEXPIRE', key, digits(lease))
end

-- A repeated acquire draws a new token: the counter alone cannot show which one was ours.
handlers[ACQUIRE] = function(key, flags, _, lease, _, body, _, _, counter)
    local id, wanted, ttl = sub(body, ID_FROM, ID_TO), string.byte(body, 2), call('PTTL', key)
    if wanted == READ and select(4, unpack_from(TERMS, body)) > 0 then
        return INVALID, 0, 0, 0, 'format=redisson cannot limit the number of readers'
    elseif ttl == NO_KEY then
        local refusal, pause = pause_before(key, flags)
        if refusal then
            return refusal, 0, pause
        end
        local token = wanted == EXCLUSIVE and next_token(counter) or 0
        create(key, id, wanted, lease)
        return DONE, token
    end

    local mode, held = look_up(key, id)
    if held then
        keep(key, id, held, wanted, lease)
        return DONE, wanted == EXCLUSIVE and next_token(counter) or 0
    elseif (wanted == EXCLUSIVE) ~= (not mode) then
        return MISMATCH, 0, 0, 0, mode and 'a read/write lock' or 'a mutex or some other hash'
    elseif wanted == READ and mode == 'read' and ttl ~= NO_TTL then
        keep_reader(key, id, lease)
        call('HSET', key, id, '1')
        return DONE
    end
    if band(flags, TRY) == 0 then
        note_refusal(key)
    end
    return busy(ttl, lease)
end

-- Redisson's read/write lock takes a held mutex for free, and its holder has then lost it.
handlers[RENEW] = function(key, _, ticket, lease, _, body)
    local id, wanted = sub(body, ID_FROM, ID_TO), string.byte(body, 2)
    local mode, held = look_up(key, id)
    if not held or (mode and wanted == EXCLUSIVE) then
        return MISSING
    end
    keep(key, id, held, wanted, lease)
    return DONE, ticket
end

handlers[RELEASE] = function(key, _, _, _, _, id)
    local _, held = look_up(key, id)
    if held == EXCLUSIVE then
        free(key, MUTEX_CHANNEL, WAKE_ONE)
    elseif held == WRITE then
        free(key, READ_WRITE_CHANNEL, WAKE_ALL)
    elseif held == READ then
        release_reader(key, id)
    end
    return held and DONE or MISSING
end
