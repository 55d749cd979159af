-- The classic lock: a string that holds its owner's id, set with NX and a TTL.

function format.free(key)
    call('DEL', key)
end

handlers[ACQUIRE] = function(key, _, _, lease, _, body)
    local id = sub(body, ID_FROM, ID_TO)
    -- GET makes a key of another type an error rather than a holder.
    local owner = call('SET', key, id, 'NX', 'PX', digits(lease), 'GET')
    if owner == id then
        prolong(key, lease)
    elseif owner then
        return busy(call('PTTL', key), lease)
    end
    return DONE
end

handlers[RENEW] = function(key, _, _, lease, _, body)
    if call('GET', key) ~= sub(body, ID_FROM, ID_TO) then
        return MISSING
    end
    prolong(key, lease)
    return DONE
end

handlers[RELEASE] = function(key, _, _, _, _, id)
    if call('GET', key) ~= id then
        return MISSING
    end
    format.free(key)
    return DONE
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
