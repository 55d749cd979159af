-- Runs of uncontended operations, which share their checks, their ticket and their answer. In a
-- cluster there are no runs.
--
-- takes library: RULE
-- takes numbers: OP_ACQUIRE OP_RELEASE
-- takes common/builtins: call unpack_from sub digits
-- takes common/clock: now
-- takes common/header: keeps_ttl
-- takes common/incarnation: grace_left
-- takes common/format: shortcuts
-- takes common/record: HELD encode
-- takes common/serve: OPERATION
-- takes native/claim: HEAD_SIZE has_id
-- takes native/ticket: next_ticket
-- takes native/list: open_count
-- takes native/ledger: page_of

-- The locks that a run finds all free. Tickets are compared only within a lock, so one will do.
shortcuts[OP_ACQUIRE] = function(keys, from, to, batch, at, lease)
    if RULE or grace_left > 0 or open_count > 0 or call('EXISTS', unpack(keys, from, to)) > 0 then
        return from, at
    end
    local ticket, deadline = next_ticket(0), now + lease
    local ends, size, head = digits(deadline), nil, nil
    for index = from, to do
        local key = keys[index]
        local page = page_of(key)
        -- Redis has lost a claim, or the run names this lock twice.
        if page[key] then
            return index, at, ticket
        end
        local _, body, _, after = unpack_from(OPERATION, batch, at)
        if #body ~= size then
            size, head = #body, sub(encode(HELD, ticket, deadline, body), 1, HEAD_SIZE)
        end
        local raw = head .. body
        call('RPUSH', key, raw)
        page[key], at = raw, after
        if keeps_ttl then
            call('PEXPIREAT', key, ends)
        end
    end
    return to + 1, at, ticket
end

-- As many as are each alone in their list.
shortcuts[OP_RELEASE] = function(keys, from, to, batch, at)
    local index = from
    while index <= to and open_count == 0 and grace_left == 0 do
        local key = keys[index]
        local _, id, _, after = unpack_from(OPERATION, batch, at)
        local page = page_of(key)
        if page[key] and page[key].claims then
            break
        end
        local raws = call('LRANGE', key, '0', '1')
        local raw = raws[1]
        if not raw or raws[2] or (page[key] or raw) ~= raw or not has_id(raw, id) then
            break
        end
        page[key], index, at = nil, index + 1, after
    end
    if index > from then
        call('DEL', unpack(keys, from, index - 1))
    end
    return index, at, 0
end
