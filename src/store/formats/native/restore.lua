-- Putting claims back in the grace after a restart (common/restart.lua).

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
    local back = life.back[key] or { conflicts = 0, weight = 0, by_ticket = {} }
    local conflicts, weight = back.conflicts, back.weight + claim.weight
    back.conflicts, back.weight = bit.bor(conflicts, claim.conflicts), weight
    life.back[key], back.by_ticket[claim.ticket] = back, claim.raw
    return band(conflicts, 2 ^ claim.mode) ~= 0 or (capacity > 0 and weight > capacity)
end

-- Whether a later claim that excludes this one has been put back, and may have gone again.
local function had_successor(key, claim, capacity)
    for ticket, raw in pairs(life.back[key].by_ticket) do
        local later = ticket > claim.ticket and decode(raw)
        if later and (clashes_with_any(claim, { later }, 1)
                or (capacity > 0 and claim.weight + later.weight > capacity)) then
            return true
        end
    end
    return false
end

-- `old_id` is the id that it may be there under, if that is not its own.
local function put_back(key, lock, ticket, lease, body, state, old_id)
    state = state or PUT_BACK
    local claim = decode(encode(state, ticket, now + lease, body))
    local _, _, _, capacity, _, fingerprint = unpack_from(TERMS, body)
    local contested = may_meet_rival(key, claim, capacity)
    high_water = math.max(high_water, ticket)
    if contested and state == DOUBTFUL and had_successor(key, claim, capacity) then
        return MISSING
    elseif not lock then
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
