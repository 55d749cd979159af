-- The entry point: unpacks a batch, runs each operation so that it succeeds or fails alone, and
-- packs the answers. store/wire.c is the other side.

local function serve(keys, args)
    if not call then
        call, pack, unpack_from = redis.call, struct.pack, struct.unpack
        band, find, sub, concat = bit.band, string.find, string.sub, table.concat
    end
    local clock = redis.pcall('TIME')
    if clock.err then
        return redis.error_reply('NOPERM the function needs TIME')
    end
    now_us = clock[1] * 1000000 + clock[2]
    now = (now_us - now_us % 1000) / 1000

    local batch = args[1]
    local generation, grace, watchdog, ttl, count, at
    sender, generation, highest_seen, grace, watchdog, ttl, count, wake_prefix, at =
        unpack_from('<c22ddddBHHc0', batch)
    keeps_ttl = ttl == 1

    -- A client counts the connections that it abandons, so a request that arrives late on one of
    -- them, after its retry, is turned away.
    local current = recall(sender) or 0
    if generation < current then
        return redis.error_reply('OUTDATED the client has abandoned a connection since')
    elseif generation > 0 then
        remember(sender, generation)
    end
    if not life.stamp and #keys == 0 and cluster_is_down() then
        return redis.error_reply('CLUSTERDOWN this node takes no keys yet')
    end
    judge_grace(grace, watchdog)

    local answers, next_key = {}, 1
    for index = 1, count do
        local kind, flags, key_count, ticket, lease, place, stamp, body, extra
        kind, flags, key_count, ticket, lease, place, stamp, body, extra, at =
            unpack_from('<BBBddddI4c0I4c0', batch, at)
        local ok, code, number, wait, reaps, text = pcall(handlers[kind], keys[next_key], flags,
            ticket, lease, place, body, extra, stamp, keys[next_key + 1])
        if not ok then
            text = type(code) == 'table' and (code.text or code.err) or tostring(code)
            code = type(code) == 'table' and code.code or FAULT
        end
        if text then
            answers[index] = pack('<BdddI4c0', code, number or 0, wait or 0, reaps or 0, #text, text)
        else
            answers[index] = pack('<BdddI4', code, number or 0, wait or 0, reaps or 0, 0)
        end
        next_key = next_key + key_count
    end
    answers[count + 1] = pack('<d', life.stamp)
    answers[count + 2] = format.finish and format.finish()
    return concat(answers)
end

-- A full server refuses the first, which is for batches that store something new. Renewing and
-- releasing go through the second.
redis.register_function(LIBRARY .. '_grow', serve)
redis.register_function({ function_name = LIBRARY .. '_keep', callback = serve, flags = { 'allow-oom' } })
