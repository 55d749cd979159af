-- Operations on the server as a whole.
-- Shares no locals.

local desertion, deserted_at

-- How long this primary has been known to lack the replicas that it once had. A replica that came
-- and went meanwhile shows in the count of syncs.
local function deserted_for()
    local info = redis.pcall('INFO', 'stats', 'replication')
    if type(info) ~= 'string' or not find(info, 'connected_slaves:0.*repl_backlog_active:1') then
        return 0
    end
    local seen = concat({
        string.match(info, 'sync_full:(%d+).*sync_partial_ok:(%d+).*master_replid:(%x+)'),
    }, ' ')
    if seen ~= desertion then
        desertion, deserted_at = seen, now
    end
    return math.max(now - deserted_at, 0)
end

-- Redis throws if the command has been renamed away.
local function may_run(...)
    local known, allowed = pcall(redis.acl_check_cmd, ...)
    return known and allowed
end

-- Checks the user's rights now, because Redis does not undo a call that is denied halfway.
-- `extra` is a key that a lock could have; a ping sends none. The ticket is deserted_for().
handlers[HELLO] = function(_, _, _, _, _, _, sample_key)
    if sample_key ~= '' then
        for _, command in ipairs(format.commands) do
            if not may_run(command[1], sample_key, unpack(command, 2)) then
                return DENIED, 0, 0, 0, command[1] .. ' on keys like ' .. sample_key
            end
        end
    end
    return DONE, sample_key ~= '' and deserted_for() or 0, life.closed_for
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

-- What the format needs of an ACL, as four texts, each after its length: its patterns outside the
-- prefix, its commands on channels, its commands on keys, and the optional commands that this user
-- lacks. Each has a space before every word. `reaps` is 1 in a cluster. `extra` is a key that a
-- lock could have.
handlers[INFO] = function(_, _, _, _, _, _, sample_key)
    local on_channels, on_keys, lacking = '', '', ''
    local channel = wake_prefix ~= '' and wake_prefix .. sender or sample_key
    local function try(word, ...)
        if not may_run(...) then
            lacking = lacking .. ' ' .. word
        end
    end
    for _, command in ipairs(format.commands) do
        on_keys = on_keys .. ' ' .. string.lower(command[1])
    end
    for word in string.gmatch(format.channel_commands or '', '%S+') do
        on_channels = on_channels .. ' ' .. word
        if find(word, 'publish') then
            try(word, word, channel, '')
        else
            try(word, word, channel)
        end
    end
    try('wait', 'WAIT', '0', '0')
    try('function|load', 'FUNCTION', 'LOAD', '')
    try('scan', 'SCAN', '0')
    try('type', 'TYPE', sample_key)
    local info = redis.pcall('INFO', 'cluster')
    local sharded = type(info) == 'string' and info_number(info, 'cluster_enabled:(%d)') or 0
    local patterns = format.acl_patterns and ' ' .. format.acl_patterns or ''
    return DONE, 0, 0, sharded, pack('<I4c0I4c0I4c0I4c0', #patterns, patterns,
        #on_channels, on_channels, #on_keys, on_keys, #lacking, lacking)
end
