-- What operators do to a lock, and the end of every call.

local INSPECT_PAGE = 256

local function is_latch(key)
    return call('TYPE', key).ok == 'hash'
end

-- An armed latch is shown as one claim whose weight is its count and whose deadline is 0.
local function latch_as_claim(round, count)
    return encode(HELD, round, 0, pack(TERMS .. 'c36HBc0Bc0I4I4BHB', 0, 0, count, 0, 0, 0,
        string.rep('0', 36), 0, 5, 'latch', 5, 'armed', 0, 0, 0, 0, 0))
end

-- The text is the live claims with tickets above `after`, each after its length. The ticket is the
-- server's clock in microseconds, and `reaps` is where to go on from, or 0. Writes nothing.
handlers[INSPECT] = function(key, _, after)
    local first, raws, resume = redis.pcall('LINDEX', key, '0'), {}, 0
    if type(first) == 'string' then
        local lock = opened and opened[key] or read_lock(key, first)
        local from = after == 0 and 1 or locate(lock, after + 1)
        raws = claims_between(lock, from, from + INSPECT_PAGE - 1)
        if from + #raws <= lock.count then
            resume = decode(raws[#raws]).ticket
        end
    elseif first then
        raws[1] = latch_as_claim(read_latch(key))
    end
    local parts = {}
    for _, raw in ipairs(raws) do
        local deadline = unpack_from('<d', raw, 13)
        if deadline > now or deadline == 0 then
            parts[#parts + 1] = pack('<I4c0', #raw, raw)
        end
    end
    return DONE, now_us, 0, resume, concat(parts)
end

-- Removes the claim with this ticket, or with 0 every holder. `reaps` is how many.
handlers[FORCE] = function(key, _, ticket)
    if is_latch(key) then
        local round, _, clients = read_latch(key)
        if ticket ~= 0 and ticket ~= round then
            return DONE
        end
        open_latch(key, round, clients)
        return DONE, 0, 0, 1
    end
    local lock = open(key)
    if not lock then
        return DONE
    end
    local removed = remove_where(lock, 1, claims_between(lock, 1, lock.count), function(raw)
        local claim = decode(raw)
        local doomed = claim.ticket == ticket or (ticket == 0 and claim.state ~= WAITING)
        if doomed then
            notify_owner(EVICTED, claim, 0)
        end
        return doomed
    end)
    settle(lock)
    return DONE, 0, 0, removed
end

-- Removes a slice of dead claims. `reaps` is how many; the ticket is 1 if there may be more.
handlers[SWEEP] = function(key)
    local lock = not is_latch(key) and open(key)
    if not lock then
        return DONE
    end
    return DONE, lock.count > 0 and lock.sweep_next > 1 and 1 or 0, 0, lock.swept
end

format.commands = {
    { 'LINDEX', '0' }, { 'LRANGE', '0', '0' }, { 'RPUSH', '' }, { 'LPUSH', '' }, { 'LSET', '0', '' },
    { 'LPOP' }, { 'RPOP' }, { 'LREM', '0', '' }, { 'LINSERT', 'BEFORE', '', '' }, { 'DEL' },
    { 'PEXPIREAT', '0' }, { 'PERSIST' },
}

function format.finish()
    grants_left = nil
    if opened then
        write_locks()
    end
    return outbox and send_notices()
end
