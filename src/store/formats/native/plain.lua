-- The commonest operations on a plain list (list.lua), which are much cheaper without a summary.
-- `head` is the list's first element. Each gives no answer if it is not sure, leaving it to the
-- full path. So does each in a grace, or if the ledger knows of another holder than the head.
--
-- takes numbers: NOTICE_GRANTED
-- takes common/builtins: call pack unpack_from sub
-- takes common/clock: now
-- takes common/header: sender sharded
-- takes common/incarnation: incarnation grace_left
-- takes common/answer: queued
-- takes common/record: CLAIM_MAGIC HELD BODY_HEAD ID_TO encode
-- takes native/claim: HEAD_SIZE CLAIM_ID WAITING ticket_of has_id
-- takes native/ticket: next_ticket
-- takes native/summary: TTL_STEP_MS
-- takes native/key: expire remove_key
-- takes native/list: opened read_lock
-- takes native/ledger: page_of
-- takes native/notices: notify
-- gives: if_callers join_plain leave_plain renew_head

local LONGEST_PLAIN = 256

-- The first claim's serial and ticket if it is the caller's, who removes it if it is a stray.
function if_callers(raw)
    if has_id(raw, sender) then
        return pack('<c14d', sub(raw, CLAIM_ID + #sender), ticket_of(raw))
    end
end

function join_plain(page, key, head, op)
    if #head < HEAD_SIZE + ID_TO or (page[key] or head) ~= head then
        return
    end
    local magic, _, ticket, deadline, _, mode, conflicts, _, capacity, ruled, fingerprint =
        unpack_from('<c3BddHBHI4I4Bd', head)
    if magic ~= CLAIM_MAGIC or mode ~= 0 or conflicts % 2 == 0 or ruled == 1 or deadline <= now then
        return
    end
    local own_mode, _, _, own_capacity, _, own_fingerprint = unpack_from(BODY_HEAD, op.body)
    if own_mode ~= 0 or own_capacity ~= capacity or own_fingerprint ~= fingerprint then
        return
    end
    local last, last_ends = unpack_from('<dd', call('LINDEX', key, '-1'), 5)
    if last_ends <= now then
        return
    end

    local own_ticket, ends = next_ticket(last), now + op.place
    local length = call('RPUSH', key, encode(WAITING, own_ticket, ends, op.body))
    -- The TTL covers each waiter's deadline up to the next step.
    local step_ends = ends - ends % TTL_STEP_MS + TTL_STEP_MS
    if last == ticket or last_ends < step_ends - TTL_STEP_MS then
        expire(key, step_ends, 'GT')
    end
    if length > LONGEST_PLAIN then
        read_lock(key, head, page) -- which gives it a summary
    end
    -- Any other claim ahead is watched in the same way by the one behind it.
    local wait_ms = (deadline < last_ends and deadline or last_ends) - now
    return queued(own_ticket, wait_ms, incarnation.id, last == ticket and if_callers(head))
end

-- Returns whether it removed the claim with this id. The second element of a list with a summary is
-- its first claim. So a claim that is listed, and is older than the second element, heads a plain
-- list; and LREM says whether it is listed, with no need to read it.
function leave_plain(page, key, id)
    local own = page[key]
    if not own or own.claims or opened[key] or grace_left > 0 or not has_id(own, id) then
        return false
    end
    local heir = call('LINDEX', key, '1')
    if heir and #heir < HEAD_SIZE + ID_TO then
        return false
    elseif heir then
        local ticket, deadline = unpack_from('<dd', heir, 5)
        if deadline <= now or ticket <= ticket_of(own) or call('LREM', key, '1', own) == 0 then
            return false
        end
        notify(NOTICE_GRANTED, heir, ticket, incarnation.id, CLAIM_ID)
    elseif sharded and call('LINDEX', key, '0') == own then
        remove_key(key, ticket_of(own))
    elseif sharded or call('LREM', key, '1', own) == 0 then
        return false
    end
    page[key] = heir or nil
    return true
end

-- `head` is the caller's.
function renew_head(key, head, op)
    local ticket, deadline, size, mode = unpack_from('<ddHB', head, 5)
    local page, ends = page_of(key), now + op.lease
    if ticket == op.ticket and deadline > now and deadline <= ends and #head == HEAD_SIZE + size
        and mode == unpack_from('B', op.body) and grace_left == 0
        and (page[key] or head) == head then
        local raw = encode(HELD, ticket, ends, op.body)
        call('LSET', key, '0', raw)
        page[key] = raw
        expire(key, ends, 'GT')
        return true
    end
end
