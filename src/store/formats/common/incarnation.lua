-- Noticing that the whole server may have forgotten holders, and the grace that follows.
--
-- An *incarnation* is a time through which the library has seen all that it did to the data. One
-- begins when the library's memory is empty, as after a restart, and when the server is promoted.
-- For the length of the grace it then admits no new claim, and holders restore theirs.
--
-- takes numbers: DEFAULT_GRACE_MS NEWS_LAG_MS
-- takes common/builtins: try_call pack find sub info_number
-- takes common/clock: now now_us steady discount_step
-- takes common/callers: callers change_all_stamps restart_stamps prune_callers
-- takes common/format: format
-- gives: incarnation grace_left begin_incarnation review_server

-- id: random. began_at: on the steady clock. started_us, was_replica: of the server's process.
incarnation = {}

-- Milliseconds of the caller's grace.
grace_left = 0

local LOOK_EVERY_MS, UNNOTICED_STEP_MS = 100, 1000
local looked_at, info_is_due
local former_stream, migrations

local function former_stream_in(info)
    return string.match(info, 'master_replid2:(%x+)')
end

function begin_incarnation()
    local info = try_call('INFO', 'server', 'stats', 'replication')
    -- INFO has the server's random run id; where it is denied, this is the address of a table.
    local digest = redis.sha1hex(pack('<d', now_us) .. tostring(info))
    info = type(info) == 'string' and info or ''
    incarnation.id, incarnation.began_at = tonumber('0x' .. sub(digest, 1, 13)), steady
    incarnation.started_us = now_us - (info_number(info, 'uptime_in_seconds:(%d+)') - 1) * 1000000
    incarnation.was_replica = info_number(info, 'total_net_repl_input_bytes:(%d+)') > 0
    former_stream, looked_at = former_stream_in(info), now
    restart_stamps(incarnation.id)
end

-- How much of the time since the last look has really passed, by the caller's own clock.
local function vouched_ms(caller, idle_ms)
    if not caller.heard_on_wall then
        return 0
    end
    return math.max(math.floor(idle_ms * 0.99) - (looked_at - caller.heard_on_wall), 0)
end

-- Holders call twice a second, so a longer silence may be the clock stepping forward, which kills
-- claims that their owners still rely on. A client's claims that were alive at `cutoff` therefore
-- count as alive until it has renewed them or must be in doubt.
local function allow_for_step(step_ms)
    discount_step(step_ms)
    for _, client in pairs(callers) do
        if steady >= client.cutoff_until or looked_at < client.cutoff then
            client.cutoff = looked_at
        end
        client.cutoff_until = client.heard_at + client.grace
    end
    change_all_stamps()
end

local function check_clock(caller, idle_ms)
    local moved = now - looked_at
    if moved < 0 then
        discount_step(moved)
        for _, client in pairs(callers) do
            client.heard_on_wall = false
        end
    elseif moved - vouched_ms(caller, idle_ms) > UNNOTICED_STEP_MS then
        allow_for_step(moved - vouched_ms(caller, idle_ms))
    end
    looked_at = now
end

-- A primary that was demoted and promoted again may keep its memory, but has a new former stream.
-- When a slot moves away, new stamps have its holders renew, and so find the node to ping.
local function read_info(caller, sharded)
    local info = sharded and try_call('INFO', 'replication', 'commandstats')
        or try_call('INFO', 'replication')
    if type(info) ~= 'string' then
        caller.lacks_info = true
        return
    end
    info_is_due = false
    local stream = former_stream_in(info)
    if former_stream and stream ~= former_stream and find(stream, '[^0]') then
        begin_incarnation()
        if format.forget then
            format.forget()
        end
    end
    former_stream = stream
    local moves = info_number(info, 'cmdstat_migrate:calls=(%d+)')
        + info_number(info, 'cmdstat_cluster|setslot:calls=(%d+)')
    if sharded and moves ~= migrations then
        migrations = moves
        change_all_stamps()
    end
end

-- A node whose cluster is down runs calls that have no keys, and may run reads, but no holder can
-- restore. Any key will do to find out, by a write that changes nothing.
local function cluster_is_down(any_key)
    local reply = try_call('LREM', any_key, '0', '')
    return type(reply) == 'table' and find(reply.err, 'cluster is down', 1, true)
end

-- A client with a short grace must not get in ahead of those with the default one, while one with a
-- long grace must not hold them up.
local shared_grace = 0

-- Before a call's operations. Sets `grace_left`, and returns false if the call must be refused.
function review_server(header)
    local caller = header.caller
    local looks = now >= looked_at + LOOK_EVERY_MS or now < looked_at
    if looks then
        check_clock(caller, header.idle_ms)
        info_is_due = true
    end
    caller.heard_at, caller.heard_on_wall = steady, now
    if looks then
        prune_callers(caller)
        if format.tidy then
            format.tidy()
        end
    end
    if info_is_due and not caller.lacks_info then
        read_info(caller, header.sharded)
    end

    local grace, heard_of = caller.grace, header.longest_grace
    if heard_of > shared_grace and shared_grace < DEFAULT_GRACE_MS then
        shared_grace = math.min(heard_of, DEFAULT_GRACE_MS)
    end
    grace = grace < shared_grace and shared_grace or grace
    grace_left = incarnation.began_at + grace + (header.elected and NEWS_LAG_MS or 0) - steady
    if grace_left <= 0 or grace == 0 then
        grace_left = 0
    elseif header.sharded and cluster_is_down(header.wake_prefix) then
        incarnation.began_at = steady
        return false
    end
    return true
end
