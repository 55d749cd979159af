-- The redisson format's library: what operators see of its locks, and forcing one open.
--
-- takes common/builtins: call find sub
-- takes common/format: format
-- takes common/record: ID_FROM ID_TO
-- takes common/foreign: NO_TTL foreign_data
-- takes common/serve:
-- takes common/ping:
-- takes common/server:
-- takes redisson/names: MUTEX_CHANNEL READ_WRITE_CHANNEL WAKE_ONE WAKE_ALL WRITER announce
-- takes redisson/readers: reader_ttl
-- takes redisson/lock:

-- Redisson's is a UUID and a thread's number.
local function looks_like_owner(owner)
    local ours = '^[%w_-]+' .. string.rep('%x', 14) .. '$'
    return find(owner, '^%x+%-%x+%-%x+%-%x+%-%x+:%-?%d+$')
        or (#owner == ID_TO - ID_FROM + 1 and find(owner, ours))
end

local function describe(key, mode, field, holds, ttl)
    if not mode then
        return { type = 'mutex', mode = 'exclusive', owner = field, ttl = ttl }
    elseif sub(field, -#WRITER) == WRITER then
        return { type = 'rwlock', mode = 'write', owner = sub(field, 1, -#WRITER - 1), ttl = ttl }
    end
    local own_ttl = ttl == NO_TTL and ttl or math.min(ttl, reader_ttl(key, field, holds))
    return own_ttl ~= 0 and { type = 'rwlock', mode = 'read', owner = field, ttl = own_ttl } or nil
end

function format.holders(key, strict)
    local ttl, mode, holders = call('PTTL', key), call('HGET', key, 'mode'), {}
    if mode ~= 'read' and mode ~= 'write' and (mode or call('HLEN', key) > 1) then
        foreign_data()
    end
    local fields = call('HGETALL', key)
    for index = 1, #fields, 2 do
        local field, holds = fields[index], fields[index + 1]
        if field ~= 'mode' then
            -- The limit keeps a hash of the application's from costing a look-up for each unit.
            if not find(holds, '^[1-9]%d?%d?%d?%d?$') then
                foreign_data()
            elseif not strict or looks_like_owner((string.gsub(field, WRITER .. '$', ''))) then
                holders[#holders + 1] = describe(key, mode, field, holds, ttl)
            end
        end
    end
    return holders
end

-- As in Redisson, readers' markers are left to expire.
function format.free(key, type_name)
    call('DEL', key)
    if type_name == 'mutex' then
        announce(MUTEX_CHANNEL, key, WAKE_ONE)
    else
        announce(READ_WRITE_CHANNEL, key, WAKE_ALL)
    end
end

format.commands = {
    { 'PTTL' }, { 'PEXPIRE', '0' }, { 'DEL' }, { 'EXISTS' }, { 'INCR' }, { 'SET', '' },
    { 'HSET', '', '' }, { 'HMGET', '' }, { 'HDEL', '' }, { 'HGETALL' }, { 'HRANDFIELD' },
    { 'HGET', '' }, { 'HLEN' },
}
format.channel_commands = 'subscribe unsubscribe ssubscribe sunsubscribe spublish publish'
format.acl_patterns = '~redisson_lock_token:* ~*:rwlock_timeout:* &redisson_lock__channel:* '
    .. '&redisson_rwlock:*'
