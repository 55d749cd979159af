-- The classic lock: a string that holds its owner's id, set with NX and a TTL.

handlers[ACQUIRE] = function(key, flags, _, lease, _, body)
    local id = sub(body, ID_FROM, ID_TO)
    -- GET makes a key of another type an error rather than a holder.
    local owner = call('SET', key, id, 'NX', 'PX', lease, 'GET')
    if not owner then
        return DONE
    elseif owner == id and band(flags, RESENT) ~= 0 then
        return handlers[RENEW](key, flags, 0, lease, 0, body)
    end
    local left = call('PTTL', key)
    return BUSY, 0, left < 0 and lease or left
end

handlers[RENEW] = function(key, _, _, lease, _, body)
    if call('GET', key) ~= sub(body, ID_FROM, ID_TO) then
        return MISSING
    end
    call('PEXPIRE', key, math.max(lease, call('PTTL', key), 1))
    return DONE
end

handlers[RELEASE] = function(key, _, _, _, _, id)
    if call('GET', key) ~= id then
        return MISSING
    end
    call('DEL', key)
    return DONE
end

format.commands = { { 'SET', '', 'NX', 'GET' }, { 'GET' }, { 'DEL' }, { 'PTTL' }, { 'PEXPIRE', '0' } }
