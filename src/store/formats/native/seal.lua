-- Redlock's second round. Each server has given the claim a ticket of its own; this gives it the
-- greatest of them, and sees to it that the server's later tickets are greater still.
-- Shares no locals.

local SEAL = 15

-- With HOLDING a majority has the claim already, so it is written here too if the lock is free.
handlers[SEAL] = function(key, flags, ticket, lease, _, body)
    high_water = math.max(high_water, ticket)
    local lock, deadline = open(key), now + lease
    if lock and lock.count > 0 then
        local index, own = search_claim(lock, 0, sub(body, ID_FROM, ID_TO))
        if not own or own.deadline <= now or lock.count > 1 then
            return MISSING
        end
        replace(lock, index, own, encode(own.state, ticket, math.max(own.deadline, deadline), body))
        lock.last, lock.changed = math.max(lock.last, ticket), true
        return DONE, ticket
    elseif band(flags, HOLDING) == 0 then
        return MISSING
    end
    return put_back(key, lock, ticket, lease, body)
end
