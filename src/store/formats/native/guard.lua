-- A guarded write: one command, run only while the claim lives. The claim keeps the number and the
-- reply of its last write, so a retry finds them instead of running it again.
--
-- takes numbers: OP_GUARD CODE_FAULT
-- takes common/builtins: try_call pack unpack_from sub concat digits
-- takes common/clock: now
-- takes common/format: handlers
-- takes common/answer: done_with missing later refused
-- takes native/claim: HEAD_SIZE last_write_of
-- takes native/list: opened
-- takes native/find: find_claim
-- takes native/edit: replace
-- takes native/open: open
-- takes native/restore: may_restore is_unconfirmed

local REPLY_NIL, REPLY_INTEGER, REPLY_TEXT, REPLY_JSON, REPLY_MISSED = '0', '1', '2', '3', '4'
local LONGEST_KEPT_REPLY = 1024

-- cjson alone would round integers, and write a nil as false and an empty array as an object.
local function as_json(reply)
    if not reply then
        return 'null'
    elseif type(reply) == 'number' then
        return digits(reply)
    elseif type(reply) == 'string' or reply.ok or reply.err then
        return cjson.encode(reply.ok or reply.err or reply)
    end
    for index = 1, #reply do
        reply[index] = as_json(reply[index])
    end
    return '[' .. concat(reply, ',') .. ']'
end

local function flatten(reply)
    if not reply then
        return REPLY_NIL
    elseif type(reply) == 'number' then
        return REPLY_INTEGER .. as_json(reply)
    elseif type(reply) == 'string' or reply.ok then
        return REPLY_TEXT .. (reply.ok or reply)
    end
    return REPLY_JSON .. as_json(reply)
end

local AFTER_A_RENEWAL_MS = 20

-- The arguments are the write's number, and the command, each word after its length.
handlers[OP_GUARD] = function(key, op)
    local lock = open(key)
    local index, claim
    if lock then
        index, claim = find_claim(lock, op.ticket, op.body)
    end
    if not claim or claim.deadline <= now then
        return may_restore(key, op, op.body) and later(AFTER_A_RENEWAL_MS) or missing()
    elseif is_unconfirmed(lock, claim, op) then
        return later(AFTER_A_RENEWAL_MS)
    end

    local words = op.arguments
    local number, at = unpack_from('<d', words)
    local last_write = last_write_of(claim)
    local last = last_write == '' and 0 or unpack_from('<d', last_write)
    local reply = last == number and sub(last_write, 9) or REPLY_MISSED
    if last < number then
        local command = {}
        while at <= #words do
            command[#command + 1], at = unpack_from('<I4c0', words, at)
        end
        local result = try_call(unpack(command))
        if type(result) == 'table' and result.err then
            return refused(CODE_FAULT, result.err)
        end
        reply = flatten(result)
        last_write = pack('<d', number)
            .. (#reply > LONGEST_KEPT_REPLY and REPLY_MISSED or reply)
    end
    local raw = sub(claim.raw, 1, HEAD_SIZE + claim.size) .. last_write
    -- A command with several keys may have removed the lock, which then has no summary to write.
    if not pcall(replace, lock, index, claim, raw) then
        opened[key] = nil
    end
    return done_with(reply)
end
