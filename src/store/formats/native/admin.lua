-- What operators do to a lock, and the end of every call.
-- Shares no locals.

-- One call looks at about this many claims for operators. What comes after is answered BUSY and is
-- asked again, so that a batch of long lists does not stall the server.
local CLAIMS_PER_CALL, COST_OF_FORCING = 256, 16
local claims_left = CLAIMS_PER_CALL

local function is_latch(key)
    return call('TYPE', key).ok == 'hash'
end

-- An armed latch is shown as one claim whose weight is its count and whose deadline is 0.
local function latch_as_claim(round, count)
    return stand_in(round, 0, count, 'latch', 'armed', '')
end

-- The text is the live claims with tickets above `after`, each after its length. The ticket is the
-- server's clock in microseconds, and `reaps` is where to go on from, or 0.
handlers[INSPECT] = function(key, _, after)
    if claims_left <= 0 then
        return BUSY
    end
    local first, raws, resume = redis.pcall('LINDEX', key, '0'), {}, 0
    local lock = opened[key]
    if type(first) == 'table' then
        raws[1] = latch_as_claim(read_latch(key))
    elseif first and not lock and after == 0 and sub(first, 1, 4) == CLAIM_MAGIC .. 'H'
        and not call('LINDEX', key, '1') then
        raws[1] = first
    elseif first then
        lock = lock or read_lock(key, first)
        local from = after == 0 and 1 or locate(lock, after + 1)
        raws = claims_between(lock, from, from + claims_left - 1)
        for index = 1, math.min(#raws, lock.front - from) do
            raws[index] = sub(raws[index], 4, 4) == 'W' and as_held(raws[index]) or raws[index]
        end
        if #raws > 0 and from + #raws <= lock.count then
            resume = decode(raws[#raws]).ticket
        end
    end
    claims_left = claims_left - #raws
    local parts = {}
    for _, raw in ipairs(raws) do
        local deadline = unpack_from('<d', raw, 13)
        if deadline > now or deadline == 0 then
            parts[#parts + 1] = pack('<I4c0', #raw, raw)
        end
    end
    return DONE, now_us, 0, resume, concat(parts)
end

-- Removes the claim with this ticket. `reaps` is 1 if it was there.
handlers[FORCE] = function(key, _, ticket)
    if claims_left <= 0 then
        return BUSY
    elseif is_latch(key) then
        local round, _, clients = read_latch(key)
        if ticket ~= round then
            return DONE
        end
        open_latch(key, round, clients)
        return DONE, 0, 0, 1
    end
    local lock = open(key)
    if not lock then
        return DONE
    end
    claims_left = claims_left - (lock.ruled == 1 and CLAIMS_PER_CALL or COST_OF_FORCING)
    local index, claim = locate(lock, ticket)
    if not claim then
        return DONE
    end
    notify_owner(EVICTED, claim, 0)
    remove_where(lock, index, { claim.raw }, function() return true end)
    settle(lock)
    return DONE, 0, 0, 1
end

-- Removes a slice of dead claims. `reaps` is how many; the ticket is 1 if there may be more.
handlers[SWEEP] = function(key)
    if claims_left <= 0 then
        return BUSY
    end
    local lock = not is_latch(key) and open(key)
    if not lock then
        return DONE
    end
    local swept = lock.swept or 0
    claims_left, lock.swept = claims_left - lock.count - 4 * swept, nil
    local more = lock.count > 0 and (lock.sweep_next > 1 or now >= lock.earliest)
    return DONE, more and life.closed_for == 0 and 1 or 0, 0, swept
end

format.commands = {
    { 'LINDEX', '0' }, { 'LRANGE', '0', '0' }, { 'LPUSH', '' }, { 'RPUSH', '' },
    { 'LSET', '0', '' }, { 'LINSERT', 'BEFORE', '', '' }, { 'LPOP' }, { 'RPOP' },
    { 'LREM', '0', '' }, { 'LLEN' }, { 'EXISTS' }, { 'DEL' }, { 'PEXPIREAT', '0' }, { 'PERSIST' },
}
format.channel_commands = 'ssubscribe sunsubscribe spublish'

format.releases_need_no_clock = true

function format.recover()
    opened, open_count, known, outbox, recipient_count = {}, 0, {}, {}, 0
    grants_left, claims_left = nil, CLAIMS_PER_CALL
end

function format.finish()
    grants_left, claims_left = nil, CLAIMS_PER_CALL
    spares_used = 0
    if open_count > 0 then
        write_locks()
    end
    return recipient_count > 0 and send_notices()
end
