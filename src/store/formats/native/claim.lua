-- One claim, as it is stored: magic and version, state, ticket, deadline, the body that its client
-- sent, and the receipt of its last guarded write. doc/protocol.md has the layout.

local TRANSFER, GUARD, ARM, COUNT, AWAIT = 10, 11, 12, 13, 14
local QUEUED, DEADLOCK, LOST = 1, 6, 8
local HOLDING, IN_DOUBT = 4, 32

local HEAD_SIZE = 22
local WAITING, PUT_BACK, DOUBTFUL = 87, 80, 68 -- 'W', 'P', and 'D': put back by a holder in doubt
local CLAIM_ID = HEAD_SIZE + ID_FROM

-- Making a table costs about as much as a Redis command, so each call reuses those of the last.
local spare_claims, spares_used = {}, 0

-- `conflicts` has one bit for each mode that this one conflicts with.
local function new_claim(raw, state, ticket, deadline, size, mode, conflicts, weight)
    spares_used = spares_used + 1
    local claim = spare_claims[spares_used]
    if not claim then
        claim = {}
        spare_claims[spares_used] = spares_used <= 128 and claim or nil
    end
    claim.raw, claim.state, claim.ticket, claim.deadline = raw, state, ticket, deadline
    claim.size, claim.mode, claim.conflicts, claim.weight = size, mode, conflicts, weight
    claim.view = false
    return claim
end

-- `granted` if its place in the list says so, whatever its state does.
local function decode(raw, granted)
    local state, ticket, deadline, size, mode, conflicts, weight = unpack_from('<BddHBHI4', raw, 4)
    return new_claim(raw, granted and state == WAITING and HELD or state, ticket, deadline, size,
        mode, conflicts, weight)
end

local function as_held(raw)
    return CLAIM_MAGIC .. 'H' .. sub(raw, 5)
end

local function has_id(raw, id)
    return find(raw, id, CLAIM_ID, true) == CLAIM_ID
end

local function receipt_of(claim)
    return sub(claim.raw, HEAD_SIZE + claim.size + 1)
end

local function body_of(claim)
    return sub(claim.raw, HEAD_SIZE + 1, HEAD_SIZE + claim.size)
end

-- The names of the type and the mode, and the argument.
local function names_of(claim)
    local arg, type_name, mode_name = unpack_from('<Hc0Bc0Bc0', claim.raw, HEAD_SIZE + ID_TO + 1)
    return type_name, mode_name, arg
end

local function as_rule_sees(claim)
    if not claim.view then
        local _, mode, arg = names_of(claim)
        claim.view = { mode = mode, arg = arg }
    end
    return claim.view
end

-- RULE is the custom type's function, or nil. It may throw.
local function clash(a, b)
    if band(a.conflicts, 2 ^ b.mode) == 0 then
        return false
    elseif not RULE then
        return true
    end
    a, b = as_rule_sees(a), as_rule_sees(b)
    local one_way, other_way = RULE(a, b), RULE(b, a)
    return one_way or other_way
end

local high_water = 0

local function next_ticket(last)
    local ticket = now_us
    if ticket <= high_water then
        ticket = high_water + 1
    end
    if ticket <= last or ticket <= highest_seen then
        ticket = math.max(last, highest_seen) + 1
    end
    high_water = ticket
    return ticket
end
