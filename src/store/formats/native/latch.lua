-- A count-down latch: a hash that exists while it is armed. `latch` is the round, a ticket, so that
-- neither a waiter nor a resent count-down of one round is taken for part of the next. `count` is
-- what is left, `clients` lists who waits, and each count-down leaves a field named by its id.

local function read_latch(key)
    local fields = call('HMGET', key, 'latch', 'count', 'clients')
    if fields[1] then
        return tonumber(fields[1]), tonumber(fields[2]), fields[3]
    elseif call('EXISTS', key) == 1 then
        error({ code = MISMATCH, text = 'a hash that is not a latch' })
    end
end

local function open_latch(key, round, clients)
    for at = 1, #clients, #sender do
        notify(OPENED, sub(clients, at, at + #sender - 1) .. '00000000000000', round, 0)
    end
    call('UNLINK', key)
end

-- `place` is the count.
handlers[ARM] = function(key, _, _, _, count, id)
    local round = read_latch(key)
    if round and call('HGET', key, 'armed_by') ~= id then
        return recall(id) and DONE or BUSY
    elseif round then
        call('HSET', key, 'armed_by', id)
    elseif not recall(id) then
        round = digits(next_ticket(0))
        call('HSET', key, 'latch', round, 'count', digits(count), 'clients', '', 'armed_by', id)
        remember(id, true)
    end
    return DONE
end

-- Counts down if `ticket` is the round, else only looks. Answers the round; `reaps` is the count.
handlers[COUNT] = function(key, _, ticket, _, _, id)
    local round, count, clients = read_latch(key)
    if not round then
        return DONE
    elseif round == ticket then
        if call('HSET', key, id, '') == 1 then
            count = call('HINCRBY', key, 'count', '-1')
        end
        if count == 0 then
            open_latch(key, round, clients)
        end
    end
    return DONE, round, 0, count
end

-- With HOLDING, `ticket` is the round that the waiter first saw.
handlers[AWAIT] = function(key, flags, ticket, _, place, _, _, stamp)
    local round, _, clients = read_latch(key)
    local waited = band(flags, HOLDING) ~= 0
    if round and (round == ticket or not waited) then
        if not find(clients, sender, 1, true) then
            call('HSET', key, 'clients', clients .. sender)
        end
        return QUEUED, round, place
    end
    local started_us = (life.born - life.uptime + 1000) * 1000
    if waited and stamp ~= life.stamp and not life.was_replica and started_us > ticket then
        return LOST, 0, 0, 0, 'the server restarted and no longer has the latch'
    end
    return DONE, ticket
end
