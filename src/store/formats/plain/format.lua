-- The classic lock: a string that holds its owner's id, set with NX and a TTL.
--
-- takes numbers: OP_ACQUIRE OP_RENEW OP_RELEASE
-- takes common/builtins: call find digits
-- takes common/format: handlers format
-- takes common/answer: done missing
-- takes common/record: id_in
-- takes common/foreign: NO_KEY NO_TTL OWNER_MAX prolong busy_for foreign_data
-- takes common/serve:
-- takes common/ping:
-- takes common/server:

function format.free(key)
    call('DEL', key)
end

handlers[OP_ACQUIRE] = function(key, op)
    local id, lease = id_in(op.body), op.lease
    -- GET makes a key of another type an error rather than a holder.
    local owner = call('SET', key, id, 'NX', 'PX', digits(lease), 'GET')
    if owner == id then
        prolong(key, lease)
    elseif owner then
        return busy_for(call('PTTL', key), lease)
    end
    return done()
end

handlers[OP_RENEW] = function(key, op)
    if call('GET', key) ~= id_in(op.body) then
        return missing()
    end
    prolong(key, op.lease)
    return done()
end

handlers[OP_RELEASE] = function(key, op)
    if call('GET', key) ~= op.body then
        return missing()
    end
    format.free(key)
    return done()
end

-- Any short string may be a lock. One that expires and is neither prose nor JSON looks like one.
function format.holders(key, strict)
    local ttl = call('PTTL', key)
    if ttl == NO_KEY then
        return {}
    elseif call('STRLEN', key) > OWNER_MAX then
        foreign_data()
    end
    local owner = call('GET', key)
    if strict and (ttl == NO_TTL or find(owner, '[ {[]')) then
        return {}
    end
    return { { type = 'mutex', mode = 'exclusive', owner = owner, ttl = ttl } }
end

format.commands = {
    { 'SET', '', 'NX', 'GET' }, { 'GET' }, { 'DEL' }, { 'PTTL' }, { 'PEXPIRE', '0' }, { 'STRLEN' },
}
