-- The entry point: unpacks a batch, runs each operation so that it succeeds or fails alone, and
-- packs the answers. store/redis/wire.c is the other side.

local protect, try_call -- pcall and redis.pcall, which as globals are slow to reach
local unfinished -- a call has begun and not ended
local second_text, second_us

local function read_clock()
    local clock = try_call('TIME')
    if clock.err then
        return false
    elseif clock[1] ~= second_text then
        second_text, second_us = clock[1], clock[1] * 1000000
    end
    now_us = second_us + clock[2]
    now = (now_us - now_us % 1000) / 1000
    return true
end

-- A string costs far more than a number, so the commonest answer is its ticket, counted
-- down from a base so that no ordinary integer reply can pass for a grant.
local function pack_answer(ok, code, ticket, wait, reaps, text)
    ticket = ticket or 0
    if code == DONE and not wait and ticket < 2 ^ 52 then
        return -1000000 - ticket
    elseif not ok then
        text = type(code) == 'table' and (code.text or code.err) or tostring(code)
        code = type(code) == 'table' and code.code or FAULT
    end
    local head = pack('<BdddI4', code, ticket, wait or 0, reaps or 0, text and #text or 0)
    return text and head .. text or head
end

-- How many operations follow, and their kind, flags, number of keys, lease, place and stamp.
local RUN = '<HBBBddd'
local RUN_OF_ONE = RUN .. OPERATION

local function serve_runs(keys, batch, at)
    local answers, answered, next_key = {}, 0, 1
    while at <= #batch do
        local left, kind, flags, key_count, lease, place, stamp
        left, kind, flags, key_count, lease, place, stamp, at = unpack_from(RUN, batch, at)
        if left > 1 and shortcuts[kind] then
            local ok, stop, after, ticket =
                protect(shortcuts[kind], keys, next_key, next_key + left - 1, batch, at, lease)
            if not ok then
                flags = bit.bor(flags, RESENT)
            elseif stop > next_key then
                answers[answered + 1] = pack_answer(true, DONE, ticket)
                answers[answered + 2] = stop - next_key - 1
                answered, left, next_key, at = answered + 2, left - (stop - next_key), stop, after
            end
        end
        for index = answered + 1, answered + left do
            local ticket, body, extra
            ticket, body, extra, at = unpack_from(OPERATION, batch, at)
            answers[index] = pack_answer(protect(handlers[kind], keys[next_key], flags, ticket,
                lease, place, body, extra, stamp, keys[next_key + 1]))
            next_key = next_key + key_count
        end
        answered = answered + left
    end
    return answers
end

local function serve(keys, args)
    if not call then
        call, pack, unpack_from = redis.call, struct.pack, struct.unpack
        protect, try_call = pcall, redis.pcall
        band, find, sub, concat = bit.band, string.find, string.sub, table.concat
    end
    local batch = args[1]
    local generation, grace, watchdog, known_stamp, ttl, brief, count, at
    sender, generation, highest_seen, grace, watchdog, known_stamp, ttl, brief, count, wake_prefix,
    at = unpack_from('<c22dddddBBHHc0', batch)
    keeps_ttl = ttl == 1

    -- Releasing claims that were confirmed a moment ago needs no clock, once the grace is over,
    -- unless the reply also has to vouch that no key has migrated.
    timed = brief == 0 or grace > life.outlived_grace or life.sharded
        or not format.releases_need_no_clock
    if timed and not read_clock() then
        return redis.error_reply('NOPERM the function needs TIME')
    end

    -- A client counts the connections that it abandons, so a request that arrives late on one of
    -- them, after its retry, is turned away.
    if generation < (recall(sender) or 0) then
        return redis.error_reply('OUTDATED the client has abandoned a connection since')
    elseif generation > 0 then
        remember(sender, generation)
    end
    if not life.stamp and #keys == 0 and cluster_is_down() then
        return redis.error_reply('CLUSTERDOWN this node takes no keys yet')
    end
    if grace > life.outlived_grace or life.closed_for > 0 then
        judge_grace(grace, watchdog)
    end
    if life.sharded and grace > 0 then
        look_for_migration()
    end

    -- The last call may have been killed halfway, as when a rule never returned.
    if unfinished and format.recover then
        format.recover()
    end
    unfinished = true

    local answers, answer
    if count > 1 then
        answers = serve_runs(keys, batch, at)
    else
        local _, kind, flags, _, lease, place, stamp, ticket, body, extra =
            unpack_from(RUN_OF_ONE, batch, at)
        answer = pack_answer(protect(handlers[kind], keys[1], flags, ticket, lease, place, body,
            extra, stamp, keys[2]))
    end

    -- The reply is the answers, in an array unless there is one alone, and then any news. A number
    -- from 0 up says how many more operations have the answer before it.
    local notices = format.finish and format.finish()
    unfinished = false
    if notices or known_stamp ~= life.stamp then
        answers = answers or { answer }
        answers[#answers + 1] = pack('<d', life.stamp) .. (notices or '')
    end
    return answers or answer
end

-- A full server refuses the first, which is for batches that store something new. Renewing and
-- releasing go through the second.
redis.register_function(LIBRARY .. '_grow', serve)
redis.register_function({ function_name = LIBRARY .. '_keep', callback = serve,
    flags = { 'allow-oom' } })
