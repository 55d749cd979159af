-- Changing the claims of an open lock (list.lua), with its summary kept in step.

-- Stores `raw` in place of the claim at `index`, and returns it decoded.
local function replace(lock, index, old, raw)
    local new = decode(raw, index < lock.front)
    call('LSET', lock.key, position(lock, index), raw)
    lock.bare = lock.bare and raw
    if lock.tickets then
        note_ticket(lock, raw)
    end
    if new.state ~= old.state or new.mode ~= old.mode then
        tally(lock, old, -1)
        tally(lock, new, 1)
    end
    note_deadline(lock, new.deadline)
    return new
end

-- Stores a claim so that it becomes number `index`.
local function insert(lock, index, claim)
    if lock.bare then
        call('LPUSH', lock.key, SUMMARY_MAGIC)
        lock.bare = nil
    end
    if lock.count == 0 then
        take_type(lock, claim.raw)
        lock.counts, lock.front, lock.earliest, lock.latest = {}, 1, FOR_EVER, 0
    end
    if index > lock.count then
        call('RPUSH', lock.key, claim.raw)
        lock.last = claim.ticket > lock.last and claim.ticket or lock.last
    else
        call('LINSERT', lock.key, 'BEFORE', claim_at(lock, index).raw, claim.raw)
    end
    if index <= lock.front and claim.state ~= WAITING then
        lock.front = lock.front + 1
    end
    if lock.tickets then
        note_ticket(lock, claim.raw)
    end
    lock.count = lock.count + 1
    tally(lock, claim, 1)
    note_deadline(lock, claim.deadline)
end

-- Takes the claim that was number `index` out of the summary.
local function forget(lock, index, claim)
    tally(lock, claim, -1)
    lock.count = lock.count - 1
    if index < lock.front then
        lock.front = lock.front - 1
    end
    if index < lock.sweep_next then
        lock.sweep_next = lock.sweep_next - 1
    end
end

local function remove(lock, index, claim)
    -- The summary will be written over whatever is first, which for claim 1 is the claim itself.
    if lock.bare then
        lock.bare = nil
    elseif index == 1 then
        call('LPOP', lock.key)
    elseif index == lock.count then
        call('RPOP', lock.key)
    else
        call('LREM', lock.key, 2 * index <= lock.count and '1' or '-1', claim.raw)
    end
    forget(lock, index, claim)
end
