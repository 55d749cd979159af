-- Redlock's second round. Each server has given the claim a ticket of its own; this gives it the
-- greatest of them, and sees to it that the server's later tickets are greater still.
--
-- takes numbers: OP_SEAL FLAG_PLANT
-- takes common/builtins: band
-- takes common/clock: now
-- takes common/format: handlers
-- takes common/answer: done missing
-- takes common/record: id_in encode
-- takes native/claim: RESTORED
-- takes native/ticket: note_ticket
-- takes native/find: search_claim
-- takes native/edit: replace
-- takes native/open: open
-- takes native/restore: install

-- With PLANT a majority has the claim already, so it is written here too if the lock is free.
handlers[OP_SEAL] = function(key, op)
    local lock, ticket = open(key), op.ticket
    note_ticket(ticket)
    if not lock or lock.count == 0 then
        local planted = band(op.flags, FLAG_PLANT) ~= 0 and install(key, lock, op, RESTORED)
        return planted and done(ticket) or missing()
    end
    local index, own = search_claim(lock, 0, id_in(op.body))
    if not own or own.deadline <= now or lock.count > 1 then
        return missing()
    end
    local deadline = math.max(own.deadline, now + op.lease)
    replace(lock, index, own, encode(own.state, ticket, deadline, op.body))
    lock.last, lock.changed = math.max(lock.last, ticket), true
    return done(ticket)
end
