-- Redisson's RLock, RFencedLock and RReadWriteLock: a hash from each owner to its count of holds.
-- Re-entry is local, so a claim's count is always 1.
--
-- takes numbers: OP_ACQUIRE OP_RENEW OP_RELEASE FLAG_TRY CODE_DENIED CODE_MISMATCH CODE_INVALID
-- takes common/builtins: call try_call unpack_from band byte digits
-- takes common/format: handlers
-- takes common/answer: done missing refused
-- takes common/record: BODY_HEAD id_in
-- takes common/foreign: NO_KEY NO_TTL prolong busy_for
-- takes redisson/names: MUTEX_CHANNEL READ_WRITE_CHANNEL WAKE_ONE WAKE_ALL WRITER marker_of
-- takes redisson/names: announce
-- takes redisson/turns: note_refusal stand_back free
-- takes redisson/readers: keep_reader release_reader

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
    local token = try_call('INCR', counter)
    if tonumber(token) and token >= 1 and token <= TOKEN_MAX then
        return token
    elseif not redis.acl_check_cmd('INCR', counter) then
        error({ code = CODE_DENIED, text = 'INCR' })
    end
    error({ code = CODE_MISMATCH, text = 'a lock whose redisson_lock_token key is not a count' })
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
handlers[OP_ACQUIRE] = function(key, op)
    local flags, lease, body, counter = op.flags, op.lease, op.body, op.second_key
    local id, wanted, ttl = id_in(body), byte(body, 2), call('PTTL', key)
    if wanted == READ and select(4, unpack_from(BODY_HEAD, body)) > 0 then
        return refused(CODE_INVALID, 'format=redisson cannot limit the number of readers')
    elseif ttl == NO_KEY then
        local refusal = stand_back(key, flags)
        if refusal then
            return refusal
        end
        local token = wanted == EXCLUSIVE and next_token(counter) or 0
        create(key, id, wanted, lease)
        return done(token)
    end

    local mode, held = look_up(key, id)
    if held then
        keep(key, id, held, wanted, lease)
        return done(wanted == EXCLUSIVE and next_token(counter) or 0)
    elseif (wanted == EXCLUSIVE) ~= (not mode) then
        return refused(CODE_MISMATCH, mode and 'a read/write lock' or 'a mutex or some other hash')
    elseif wanted == READ and mode == 'read' and ttl ~= NO_TTL then
        keep_reader(key, id, lease)
        call('HSET', key, id, '1')
        return done()
    end
    if band(flags, FLAG_TRY) == 0 then
        note_refusal(key)
    end
    return busy_for(ttl, lease)
end

-- Redisson's read/write lock takes a held mutex for free, and its holder has then lost it.
handlers[OP_RENEW] = function(key, op)
    local id, wanted = id_in(op.body), byte(op.body, 2)
    local mode, held = look_up(key, id)
    if not held or (mode and wanted == EXCLUSIVE) then
        return missing()
    end
    keep(key, id, held, wanted, op.lease)
    return done(op.ticket)
end

handlers[OP_RELEASE] = function(key, op)
    local id = op.body
    local _, held = look_up(key, id)
    if held == EXCLUSIVE then
        free(key, MUTEX_CHANNEL, WAKE_ONE)
    elseif held == WRITE then
        free(key, READ_WRITE_CHANNEL, WAKE_ALL)
    elseif held == READ then
        release_reader(key, id)
    end
    return held and done() or missing()
end
