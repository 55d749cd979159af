-- A guarded write: one command, run only while the claim lives. The claim keeps the number and the
-- reply of its last write, so a retry finds them instead of running it again.
-- Shares no locals.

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

-- `place` numbers the write, and `words` is the command, each word after its length.
handlers[GUARD] = function(key, _, ticket, _, number, id, words, stamp)
    local lock = open(key)
    local index, claim
    if lock then
        index, claim = find_claim(lock, ticket, id)
    end
    if not claim or claim.deadline <= now then
        return may_put_back(stamp) and LATER or MISSING, 0, 20
    end

    local receipt = receipt_of(claim)
    local last = receipt == '' and 0 or unpack_from('<d', receipt)
    local reply = last == number and sub(receipt, 9) or REPLY_MISSED
    if last < number then
        local command, at = {}, 1
        while at <= #words do
            command[#command + 1], at = unpack_from('<I4c0', words, at)
        end
        local result = redis.pcall(unpack(command))
        if type(result) == 'table' and result.err then
            return FAULT, 0, 0, 0, result.err
        end
        reply = flatten(result)
        receipt = pack('<d', number) .. (#reply > LONGEST_KEPT_REPLY and REPLY_MISSED or reply)
    end
    local raw = sub(claim.raw, 1, HEAD_SIZE + claim.size) .. receipt
    -- A command with several keys may have removed the lock, which then has no summary to write.
    if not pcall(replace, lock, index, claim, raw) then
        opened[key] = nil
    end
    return DONE, ticket, 0, 0, reply
end
