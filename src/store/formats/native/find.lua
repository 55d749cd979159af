-- Finding claims in a lock's list.
--
-- takes common/builtins: unpack_from sub
-- takes common/record: ID_TO
-- takes native/claim: HEAD_SIZE CLAIM_ID decode ticket_of has_id
-- takes native/list: raw_at claims_between
-- gives: index_by_id locate find_claim search_claim

-- `tickets` has tickets by id, and exists only in a call that has searched.
function index_by_id(lock, raw)
    lock.tickets[sub(raw, CLAIM_ID, HEAD_SIZE + ID_TO)] = ticket_of(raw)
end

-- Claims that came in one call have consecutive tickets.
local CALL_SPAN = 64

-- The number that a claim with this ticket has or would have, and the claim if it is there. Tickets
-- follow the clock, so guessing by proportion lands close; every fourth guess halves the range.
function locate(lock, ticket)
    local low, low_ticket, high, high_ticket = 0, nil, lock.count + 1, lock.last + 1
    local guess, guesses = ticket >= lock.last and lock.count or 1, 0
    while high - low > 1 do
        local raw = raw_at(lock, guess)
        local found = unpack_from('<d', raw, 5)
        if found == ticket then
            return guess, decode(raw, guess < lock.front)
        elseif found < ticket then
            low, low_ticket = guess, found
        else
            high, high_ticket = guess, found
        end
        guesses = guesses + 1
        if guesses % 4 == 0 or not low_ticket then
            guess = (low + high) / 2
        elseif ticket - low_ticket < CALL_SPAN and ticket - low_ticket < high - low then
            guess = low + (ticket - low_ticket)
        elseif high_ticket - ticket < CALL_SPAN and high_ticket - ticket < high - low then
            guess = high - (high_ticket - ticket)
        else
            guess = low + 0.5 + (high - low) * (ticket - low_ticket) / (high_ticket - low_ticket)
        end
        guess = guess < low + 1 and low + 1 or guess > high - 1 and high - 1 or guess - guess % 1
    end
    return high
end

-- The number and the claim that has this ticket and id, or nothing.
function find_claim(lock, ticket, id)
    local index, claim = locate(lock, ticket)
    if claim and has_id(claim.raw, id) then
        return index, claim
    end
end

-- As find_claim, for a client that never learnt the ticket but knows that it is above `floor`. A
-- batch of such clients' operations reads each claim only once.
function search_claim(lock, floor, id)
    if not lock.tickets or floor < lock.searched_above then
        lock.tickets, lock.searched_above = {}, floor
        for _, raw in ipairs(claims_between(lock, locate(lock, floor + 1), lock.count)) do
            index_by_id(lock, raw)
        end
    end
    if lock.tickets[id] then
        return find_claim(lock, lock.tickets[id], id)
    end
end
