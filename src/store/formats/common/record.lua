-- A claim as the native format stores it, which is also how every format shows one to operators.

local CLAIM_MAGIC, HELD = 'LK1', 72 -- 'H'

local function encode(state, ticket, deadline, body)
    return pack('<c3BddHc0', CLAIM_MAGIC, state, ticket, deadline, #body, body)
end

-- The record of something held that is not stored as a claim. A deadline of 0 is none.
local function stand_in(ticket, deadline, weight, type_name, mode_name, label)
    return encode(HELD, ticket, deadline, pack(TERMS .. 'c36HBc0Bc0I4I4BHc0B', 0, 0, weight, 0, 0,
        0, string.rep('0', 36), 0, #type_name, type_name, #mode_name, mode_name, 0, 0, 0, #label,
        label, 0))
end
