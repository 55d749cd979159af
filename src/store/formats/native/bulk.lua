-- Runs of uncontended operations, which share their checks, their ticket and their answer.
-- Shares no locals.

-- The locks that a run finds all free. Tickets are compared only within a lock, so one will do.
shortcuts[ACQUIRE] = function(keys, from, to, batch, at, lease)
    if RULE or life.closed_for > 0 or open_count > 0
        or call('EXISTS', unpack(keys, from, to)) > 0 then
        return from, at
    end
    life.admitted = true
    local ticket, deadline = next_ticket(0), now + lease
    local ends, size, head = digits(deadline), nil, nil
    for index = from, to do
        local key, _, body, _, after = keys[index], unpack_from(OPERATION, batch, at)
        if #body ~= size then
            size, head = #body, sub(encode(HELD, ticket, deadline, body), 1, HEAD_SIZE)
        end
        if call('RPUSH', key, head .. body) > 1 then
            call('RPOP', key) -- the run names this lock twice
            return index, at, ticket
        elseif keeps_ttl then
            call('PEXPIREAT', key, ends)
        end
        at = after
    end
    return to + 1, at, ticket
end

-- As many as are each alone in their list.
shortcuts[RELEASE] = function(keys, from, to, batch, at)
    local index = from
    while index <= to and open_count == 0 and call('LLEN', keys[index]) == 1 do
        local _, id, _, after = unpack_from(OPERATION, batch, at)
        if not has_id(call('LINDEX', keys[index], '0'), id) then
            break
        end
        index, at = index + 1, after
    end
    if index > from then
        call('DEL', unpack(keys, from, index - 1))
    end
    return index, at, 0
end
