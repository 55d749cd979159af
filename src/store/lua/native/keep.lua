-- Keeping a claim and giving it up.

-- Whether a holder that `stamp` shows to be from before a restart may put its claim back.
local function may_put_back(stamp)
    return life.restoring and stamp ~= 0 and stamp ~= life.stamp
end

local function conflicts_with_put_back(lock, claim)
    local others, weight = {}, claim.weight
    for _, other in ipairs(all_claims(lock)) do
        if other.state == PUT_BACK and other.deadline > now and other.ticket ~= claim.ticket then
            others[#others + 1], weight = other, weight + other.weight
        end
    end
    return overflows(lock, weight) or clashes_with_any(claim, others, #others)
end

local function put_back(key, lock, ticket, lease, body)
    local claim = decode(encode(PUT_BACK, ticket, now + lease, body))
    high_water = math.max(high_water, ticket)
    if not lock then
        call('RPUSH', key, claim.raw)
        expire(key, claim.deadline)
        return DONE, ticket
    end
    local index, there = locate(lock, ticket)
    if is_other_type(lock, body) then
        -- An old snapshot's claims of another type had all gone before this one was made.
        remove_where(lock, 1, claims_between(lock, 1, lock.count), function(raw)
            return decode(raw).state ~= PUT_BACK
        end)
        index, there = 1, nil
    end
    local counts = lock.modes[claim.mode]
    local only_its_like = not RULE and counts and counts.held == lock.count
        and band(claim.conflicts, 2 ^ claim.mode) == 0 and not overflows(lock, lock.weight + claim.weight)
    if is_other_type(lock, body) or (not only_its_like and conflicts_with_put_back(lock, claim)) then
        return MISSING
    elseif there then
        return extend(lock, index, there, PUT_BACK, lease, lease, body)
    end
    insert(lock, index, claim)
    return DONE, ticket
end

-- With HOLDING the client already runs under the claim. That is sound even if the claim is waiting
-- here: the release that let it in was real, but was lost in a failover.
handlers[RENEW] = function(key, flags, ticket, lease, place, body, _, stamp)
    local holding = band(flags, HOLDING) ~= 0
    if not holding and life.closed_for > 0 then
        return LATER, 0, life.closed_for
    end
    local lock = open(key)
    if holding and may_put_back(stamp) then
        return put_back(key, lock, ticket, lease, body)
    elseif not lock then
        return MISSING
    end
    local index, claim = find_claim(lock, ticket, sub(body, ID_FROM, ID_TO))
    if not claim or claim.deadline <= now then
        return MISSING
    end
    local state = claim.state
    if holding and (state == WAITING or life.closed_for == 0) then
        state = HELD
    end
    return extend(lock, index, claim, state, lease, place, body)
end

-- Without HOLDING, `ticket` is only a floor, as for an acquire.
handlers[RELEASE] = function(key, flags, ticket, _, _, id, _, stamp)
    local first = not (opened and opened[key]) and call('LINDEX', key, '0')
    if first and find(first, CLAIM_MAGIC, 1, true) == 1 and has_id(first, id) then
        call('DEL', key)
        return unpack_from('<d', first, 13) > now and DONE or MISSING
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
handlers[TRANSFER] = function(key, _, ticket, lease, _, body, old_id, stamp)
    if may_put_back(stamp) then
        return put_back(key, open(key), ticket, lease, body)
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
