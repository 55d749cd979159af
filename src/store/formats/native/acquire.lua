-- Making a claim. `ticket` is a floor for the ticket of an earlier attempt, `lease` applies if it
-- is granted and `place` if it waits, and `own` has the tickets of the thread's other claims here.

local function describe_type(lock)
    local type_name = names_of(claim_at(lock, 1))
    if lock.capacity > 0 then
        return string.format('a lock of type "%s" with %d permits', type_name, lock.capacity)
    end
    return 'a lock of type "' .. type_name .. '"'
end

local function is_other_type(lock, capacity, fingerprint)
    return lock.count > 0 and (fingerprint ~= lock.fingerprint or capacity ~= lock.capacity)
end

local function callers_head(lock)
    return if_callers(claim_at(lock, 1).raw)
end

-- Moves a claim's deadline, never earlier, and takes its newer body unless that would widen its
-- mode. Always writes, because WAIT covers only real writes.
local function extend(lock, index, claim, state, lease, place, body)
    local _, conflicts = unpack_from(TERMS, body)
    if band(conflicts, claim.conflicts) ~= conflicts then
        body = body_of(claim)
    end
    local deadline = math.max(claim.deadline, now + (state == WAITING and place or lease))
    local raw = encode(state, claim.ticket, deadline, body) .. receipt_of(claim)
    if replace(lock, index, claim, raw).mode ~= claim.mode then
        settle(lock, claim)
    end
    if state == WAITING then
        local head = index == lock.front and callers_head(lock)
        return QUEUED, claim.ticket, patience(lock), reaps_here(lock), head
    end
    return DONE, claim.ticket
end

local function judge_newcomer(lock, claim)
    if not RULE then
        return lock ~= nil and must_wait(lock, claim)
    end
    local ok, verdict = pcall(function()
        clash(claim, claim)
        return lock ~= nil and must_wait(lock, claim)
    end)
    if not ok then
        local cause = type(verdict) == 'table' and verdict.err or verdict
        error({ code = INVALID, text = 'the rule threw: ' .. tostring(cause) })
    end
    return verdict
end

local function join(lock, flags, lease, place, body, own)
    local mode, conflicts, weight, capacity, _, fingerprint = unpack_from(TERMS, body)
    if is_other_type(lock, capacity, fingerprint) then
        if now >= lock.earliest then
            return LATER, 0, 1
        end
        return MISMATCH, 0, 0, 0, describe_type(lock)
    end
    local ticket = next_ticket(lock.last)
    -- Only a rule has to see the claim's bytes before its state is known.
    local claim = new_claim(RULE and encode(HELD, ticket, 0, body), HELD, ticket, now + lease,
        #body, mode, conflicts, weight)
    local waits = judge_newcomer(lock.count > 0 and lock or nil, claim)
    local deadlock = waits and own ~= '' and waits_on_itself(lock, claim, own)
    if deadlock then
        return DEADLOCK, deadlock
    elseif waits and band(flags, TRY) ~= 0 then
        -- Halfway through a sweep, what is in the way may be dead.
        return now >= lock.earliest and LATER or BUSY, 0, patience(lock), 0, callers_head(lock)
    elseif waits then
        claim.state, claim.deadline = WAITING, now + place
    end
    local head = waits and lock.bare and callers_head(lock)
    claim.raw = encode(claim.state, ticket, claim.deadline, body)
    insert(lock, lock.count + 1, claim)
    if waits then
        return QUEUED, ticket, patience(lock), reaps_here(lock), head
    end
    return DONE, ticket
end

handlers[ACQUIRE] = function(key, flags, floor, lease, place, body, own)
    if life.closed_for > 0 then
        return LATER, 0, life.closed_for
    end
    life.admitted = true

    local head = not opened[key] and call('LINDEX', key, '0')
    if head and band(flags, TRY + RESENT) == 0 and own == '' then
        local code, ticket, wait, reaps, text = join_line(key, head, place, body)
        if code then
            return code, ticket, wait, reaps, text
        end
    end
    local lock = head and open(key, head) or opened[key]
    if not lock then
        local ticket, deadline = next_ticket(0), now + lease
        local raw = encode(HELD, ticket, deadline, body)
        if RULE then
            judge_newcomer(nil, decode(raw))
        end
        call('RPUSH', key, raw)
        expire(key, deadline)
        return DONE, ticket
    end
    if band(flags, RESENT) ~= 0 then
        local index, claim = search_claim(lock, floor, sub(body, ID_FROM, ID_TO))
        if claim and claim.deadline > now then
            return extend(lock, index, claim, claim.state, lease, place, body)
        elseif claim then
            return LATER, 0, 1
        end
    end
    return join(lock, flags, lease, place, body, own)
end
