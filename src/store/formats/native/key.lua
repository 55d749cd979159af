-- How long a lock's key lasts.
--
-- In a cluster a slot can move to a node whose clock is behind, where a lock with no key would get
-- a lower ticket than its last. So there a key outlasts its last ticket, and moves with the slot.
--
-- takes common/builtins: call digits
-- takes common/clock: now
-- takes common/header: keeps_ttl sharded
-- takes native/summary: pack_empty_summary
-- gives: expire remove_key

local TICKET_KEPT_MS = 2000

local last_deadline, last_deadline_text

function expire(key, deadline, ...)
    if not keeps_ttl then
        return call('PERSIST', key)
    elseif sharded and deadline < now + TICKET_KEPT_MS then
        deadline = now + TICKET_KEPT_MS
    end
    if deadline ~= last_deadline then
        last_deadline, last_deadline_text = deadline, digits(deadline)
    end
    call('PEXPIREAT', key, last_deadline_text, ...)
end

local last_end, last_end_text

-- For a list of one element that is no longer wanted. `last` is the lock's last ticket.
function remove_key(key, last)
    local ends = sharded and (last - last % 100000) / 1000 + TICKET_KEPT_MS or 0
    if ends <= now then
        return call('DEL', key)
    elseif ends ~= last_end then
        last_end, last_end_text = ends, digits(ends)
    end
    call('LSET', key, '0', pack_empty_summary(last))
    call('PEXPIREAT', key, last_end_text)
end
