-- Operations on the server as a whole.

-- Checks the user's rights now, because Redis does not undo a call that is denied halfway.
-- `extra` is a key that a lock could have; a ping sends none.
handlers[HELLO] = function(_, _, _, _, _, _, sample_key)
    if sample_key ~= '' then
        for _, command in ipairs(format.commands) do
            if not redis.acl_check_cmd(command[1], sample_key, unpack(command, 2)) then
                return DENIED, 0, 0, 0, command[1]
            end
        end
    end
    return DONE, 0, life.closed_for
end

-- `extra` is the cursor and the pattern, and the text is the next cursor and the keys, each after
-- its length.
handlers[SCAN] = function(_, _, _, _, _, _, extra)
    local cursor, pattern = unpack_from('<I4c0I4c0', extra)
    local page = call('SCAN', cursor, 'MATCH', pattern, 'COUNT', '500')
    local parts = { pack('<I4c0', #page[1], page[1]) }
    for index, key in ipairs(page[2]) do
        parts[index + 1] = pack('<I4c0', #key, key)
    end
    return DONE, 0, 0, 0, concat(parts)
end

-- The ticket is the server's clock in microseconds.
handlers[INFO] = function()
    return DONE, now_us, 0, 0, call('INFO')
end
