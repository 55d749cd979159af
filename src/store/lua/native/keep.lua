-- Keeping a claim and giving it up.

-- Whether a holder that `stamp` shows to be from before a restart may put its claim back.
local function may_put_back(stamp)
    return life.restoring and stamp ~= 0 and stamp ~= life.stamp
end

-- Whether a claim can stand beside those already put back. Had the server restarted twice, a holder
-- in doubt could have missed a successor in between, so such claims give way to later tickets.
local function make_room(lock, claim, other_type)
    local rivals, weight = {}, claim.weight
    for _, other in ipairs(all_claims(lock)) do
        if (other.state == PUT_BACK or other.state == DOUBTFUL) and other.deadline > now
            and other.ticket ~= claim.ticket then
            rivals[#rivals + 1], weight = other, weight + other.weight
        end
    end
    local doomed = {}
    for _, other in ipairs(rivals) do
        local clashes = other_type or clashes_with_any(claim, { other }, 1)
        if other.state == DOUBTFUL and other.ticket < claim.ticket
            and (clashes or overflows(lock, weight)) then
            doomed[other.raw], weight = true, weight - other.weight
        elseif clashes then
            return false
        end
    end
    if not other_type and overflows(lock, weight) then
        return false
    end
    -- An old snapshot's claims of another type had all gone before this one was made.
    remove_where(lock, 1, claims_between(lock, 1, lock.count), function(raw)
        return other_type or doomed[raw]
    end)
    return true
end

-- Notes a claim that is coming back, and returns whether an earlier one might be in its way. Most
-- locks' holders all fit together, and this spares each of them a walk of the list.
local function may_meet_rival(key, claim, capacity)
    if not life.restoring then
        return true
    end
    local conflicts = life.conflicts_back[key] or 0
    local weight = (life.weight_back[key] or 0) + claim.weight
    life.conflicts_back[key], life.weight_back[key] = bit.bor(conflicts, claim.conflicts), weight
    return band(conflicts, 2 ^ claim.mode) ~= 0 or (capacity > 0 and weight > capacity)
end

-- `old_id` is the id that it may be there under, if that is not its own.
local function put_back(key, lock, ticket, lease, body, state, old_id)
    state = state or PUT_BACK
    local claim = decode(encode(state, ticket, now + lease, body))
    local _, _, _, capacity, _, fingerprint = unpack_from(TERMS, body)
    local contested = may_meet_rival(key, claim, capacity)
    high_water = math.max(high_water, ticket)
    if not lock then
        call('RPUSH', key, claim.raw)
        expire(key, claim.deadline)
        return DONE, ticket
    end
    local other_type = is_other_type(lock, capacity, fingerprint)
    if (other_type or contested) and not make_room(lock, claim, other_type) then
        return MISSING
    end
    local index, there = locate(lock, ticket)
    if not there then
        insert(lock, index, claim)
        return DONE, ticket
    elseif has_id(there.raw, sub(body, ID_FROM, ID_TO))
        or (old_id and has_id(there.raw, old_id)) then
        return extend(lock, index, there, state, lease, lease, body)
    end
    return MISSING
end

-- Whether the server started with a list that had gone on without this claim. Its successor may be
-- in doubt too, and come back only after the grace.
local function is_overtaken(key, lock, ticket)
    if ticket >= life.last_found[key] then
        return false
    end
    local own = lock and select(2, locate(lock, ticket))
    return not own or own.deadline <= now
end

-- A holder in doubt stays so until the grace is over, when no later ticket can come back any more.
local function come_back(key, lock, flags, ticket, lease, body, old_id)
    local sure = band(flags, IN_DOUBT) == 0
    local state = sure and PUT_BACK or DOUBTFUL
    life.last_found[key] = life.last_found[key] or lock and lock.latest > now and lock.last or 0
    if not sure and is_overtaken(key, lock, ticket)
        or put_back(key, lock, ticket, lease, body, state, old_id) ~= DONE then
        return MISSING
    end
    return sure and DONE or LATER, ticket, life.closed_for
end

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
