-- The restart grace. A server that has just started may have forgotten holders that are still at
-- work, so for a while it writes no new claim and lets them put theirs back.

local life = {
    stamp = nil, -- tells one life of the library from the next, and one server from another
    admitted = false, -- a new claim has been written, so none may be put back any more
    closed_for = 0, -- milliseconds of the caller's grace that are left
    restoring = false,
    back = {}, -- by key, the claims that have been put back, even if released since
    last_found = {}, -- by key, the last ticket of a live list that the server started with
    outlived_grace = -1, -- a grace of up to so many milliseconds is over for good
}

local function info_number(info, pattern)
    return tonumber(string.match(info, pattern)) or 0
end

-- A cluster node that has just started serves pings but no keys, so holders cannot put their claims
-- back and the grace must not begin. Any key will do to find out.
local function cluster_is_down()
    local reply = redis.pcall('LINDEX', wake_prefix, '0')
    return type(reply) == 'table' and find(reply.err, 'cluster is down', 1, true)
end

local function be_born()
    life.born, life.uptime, life.restore_from = now, 0, now
    local info = redis.pcall('INFO', 'server', 'stats', 'commandstats', 'cluster')
    -- INFO has the server's random run id; where it is denied, this is the address of a table.
    local digest = redis.sha1hex(pack('<d', now_us) .. tostring(info))
    life.stamp = 1 + tonumber('0x' .. sub(digest, 1, 13))
    if type(info) ~= 'string' then
        return
    end
    life.uptime = info_number(info, 'uptime_in_seconds:(%d+)') * 1000
    life.sharded = info_number(info, 'cluster_enabled:(%d)') == 1
    life.was_replica = info_number(info, 'total_net_repl_input_bytes:(%d+)') > 0

    -- Another library may have begun its grace earlier, though not before the server started, and
    -- once that is over it admits new claims.
    local calls = string.match(info, 'cmdstat_fcall:[^\r]*') or ''
    if info_number(calls, ':calls=(%d+)') > info_number(calls, ',failed_calls=(%d+)') then
        local second = math.floor(info_number(info, 'server_time_usec:(%d+)') / 1000000)
        life.restore_from = second * 1000 - life.uptime
    end
end

-- A holder pings the node that last had its claim, and so would miss a restart of the node that the
-- key has since migrated to. A new stamp has every holder renew and find out where its claim is.
-- A node's grace is longer by the time that this may go unseen.
local MIGRATION_LOOK_MS = 100

local function look_for_migration()
    if life.looked_at and now >= life.looked_at and now < life.looked_at + MIGRATION_LOOK_MS then
        return
    end
    local migrations = info_number(call('INFO', 'commandstats'), 'cmdstat_migrate:calls=(%d+)')
    if life.looked_at and migrations ~= life.migrations then
        life.stamp = life.stamp + 1
    end
    life.looked_at, life.migrations = now, migrations
end

local function judge_grace(grace, lease)
    if grace <= life.outlived_grace then
        life.closed_for, life.restoring = 0, false -- the last caller's was longer
        return
    elseif not life.stamp then
        be_born()
    end
    local span = grace + (life.sharded and 2 * MIGRATION_LOOK_MS or 0)
    local left = life.born + span - now
    -- A promoted replica has forgotten nothing, and after a lease no holder is left to come back.
    local needless = life.was_replica or life.uptime - 1000 > math.max(lease, grace)
    if left <= 0 or grace == 0 or needless then
        life.closed_for, life.restoring, life.outlived_grace = 0, false, grace
        life.back, life.last_found = {}, {}
    else
        life.closed_for = math.min(left, span)
        life.restoring = not life.admitted and now < life.restore_from + grace
    end
end
