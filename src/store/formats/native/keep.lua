-- Keeping a claim and giving it up.
-- Shares no locals.

-- With HOLDING the client already runs under the claim. That is sound even if the claim is waiting
-- here: the release that let it in was real, but was lost in a failover.
handlers[RENEW] = function(key, flags, ticket, lease, place, body, _, stamp)
    local holding = band(flags, HOLDING) ~= 0
    if not holding and life.closed_for > 0 then
        return LATER, 0, life.closed_for
    end
    local id, first = sub(body, ID_FROM, ID_TO), not opened[key] and call('LINDEX', key, '0')
    if first and life.closed_for == 0 and has_id(first, id)
        and keep_head(key, first, ticket, lease, body) then
        return DONE, ticket
    end
    local lock = open(key, first)
    if holding and may_put_back(stamp) then
        return come_back(key, lock, flags, ticket, lease, body)
    elseif not lock then
        return MISSING
    end
    local index, claim = find_claim(lock, ticket, id)
    if not claim or claim.deadline <= now then
        return MISSING
    end
    local state = claim.state
    if holding and band(flags, IN_DOUBT) ~= 0 and stamp ~= life.stamp and life.closed_for > 0 then
        return LATER, 0, life.closed_for
    end
    if holding and (state == WAITING or life.closed_for == 0) then
        state = HELD
    end
    return extend(lock, index, claim, state, lease, place, body)
end

-- Without HOLDING, `ticket` is only a floor, as for an acquire.
handlers[RELEASE] = function(key, flags, ticket, _, _, id, _, stamp)
    local first = not opened[key] and call('LINDEX', key, '0')
    if first and has_id(first, id) and leave_line(key) then
        return DONE
    end
    local lock = open(key, first)
    local index, claim
    if lock then
        index, claim = (band(flags, HOLDING) ~= 0 and find_claim or search_claim)(lock, ticket, id)
    end
    if not claim then
        return may_put_back(stamp) and DONE or MISSING
    end
    remove(lock, index, claim)
    settle(lock, claim)
    return DONE
end

-- Detach and adopt: the claim with `old_id` gets a new body, so a new id, and exactly this lease.
handlers[TRANSFER] = function(key, flags, ticket, lease, _, body, old_id, stamp)
    if may_put_back(stamp) then
        return come_back(key, open(key), flags, ticket, lease, body, old_id)
    elseif life.closed_for > 0 then
        return LATER, 0, life.closed_for
    end
    local lock = open(key)
    local index, claim
    if lock then
        index, claim = locate(lock, ticket)
    end
    if not claim or claim.deadline <= now then
        return MISSING
    elseif has_id(claim.raw, sub(body, ID_FROM, ID_TO)) then
        return extend(lock, index, claim, HELD, lease, lease, body)
    elseif not has_id(claim.raw, old_id) then
        return MISSING
    end
    if lock.count == 1 then
        lock.latest = 0
    end
    if replace(lock, index, claim, encode(HELD, ticket, now + lease, body)).mode ~= claim.mode then
        settle(lock, claim)
    end
    return DONE, ticket
end
