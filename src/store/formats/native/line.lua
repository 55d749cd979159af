-- The commonest operations on a line (list.lua), which are much cheaper without a summary. `head`
-- is the list's first element. Each gives no answer if it is not sure, leaving it to the full path.

local HEAD_TERMS = '<c3BddHBHI4I4Bd'

-- The first claim's id and ticket if it is the caller's, who removes it if nobody there owns it.
local function if_callers(raw)
    if has_id(raw, sender) then
        return pack('<c14d', sub(raw, CLAIM_ID + #sender), (unpack_from('<d', raw, 5)))
    end
end

local function join_line(key, head, place, body)
    if #head < HEAD_SIZE + ID_TO then
        return
    end
    local magic, _, ticket, deadline, _, mode, conflicts, _, capacity, ruled, fingerprint =
        unpack_from(HEAD_TERMS, head)
    if magic ~= CLAIM_MAGIC or mode ~= 0 or conflicts % 2 == 0 or ruled == 1 or deadline <= now then
        return
    end
    local own_mode, _, _, own_capacity, _, own_fingerprint = unpack_from(TERMS, body)
    if own_mode ~= 0 or own_capacity ~= capacity or own_fingerprint ~= fingerprint then
        return
    end
    local last, last_ends = unpack_from('<dd', call('LINDEX', key, '-1'), 5)
    if last_ends <= now then
        return
    end

    local own_ticket, ends = next_ticket(last), now + place
    local length = call('RPUSH', key, encode(WAITING, own_ticket, ends, body))
    -- The TTL covers each waiter's deadline up to the next step.
    local step_ends = ends - ends % TTL_STEP_MS + TTL_STEP_MS
    if last == ticket or last_ends < step_ends - TTL_STEP_MS then
        expire(key, step_ends, 'GT')
    end
    if length > LONGEST_LINE then
        read_lock(key, head)
    end
    -- Any other claim ahead is watched in the same way by the one behind it.
    local wait = (deadline < last_ends and deadline or last_ends) - now
    return QUEUED, own_ticket, wait, life.stamp, last == ticket and if_callers(head)
end

-- `head` is the caller's.
local function leave_line(key)
    local heir = call('LINDEX', key, '1')
    if not heir then
        call('DEL', key)
        return true
    end
    local ticket, deadline = unpack_from('<dd', heir, 5)
    if life.closed_for == 0 and (not timed or deadline > now) then
        call('LPOP', key)
        notify(GRANTED, heir, ticket, life.stamp, CLAIM_ID)
        return true
    end
end

-- `head` is the caller's.
local function keep_head(key, head, ticket, lease, body)
    local stored, deadline, size, mode = unpack_from('<ddHB', head, 5)
    local ends = now + lease
    if stored == ticket and deadline > now and deadline <= ends and #head == HEAD_SIZE + size
        and mode == unpack_from('B', body) then
        call('LSET', key, '0', encode(HELD, ticket, ends, body))
        expire(key, ends, 'GT')
        return true
    end
end
