-- A lock's list: its claims in ticket order, numbered from 1. It begins with a summary, which is
-- what keeps an operation's cost apart from the list's length. A lock is read once a call and its
-- summary is written once, at the end.
--
-- The claims before the summary's `front` hold whatever their state says, so granting in order
-- rewrites none. A *line* needs no summary: it is one claim, or a few that all exclude one another,
-- of which the first holds. line.lua serves the commonest operations on it directly.

local SUMMARY_MAGIC, SUMMARY, SUMMARY_MODE = 'LQ1', '<c3dI4BBI4I4dI4ddddI4I4ddB', 'HI4I4'
local FOR_EVER = 2 ^ 53
local FOREIGN_LIST = { code = MISMATCH, text = 'a list that is not a lock of this format' }

-- So that a busy list's TTL need not move with every claim.
local TTL_STEP_MS = 128

-- A summary is made from a line by reading all of it, and is dropped again only from a short one.
local LONGEST_LINE, SHORT_LINE = 256, 32

local opened, open_order, open_count = {}, {}, 0 -- this call's locks, by key and in order

-- Busy locks as they were last written. A summary that still reads the same needs no unpacking.
local known, known_count = {}, 0

local last_deadline, last_deadline_text

-- Under a volatile-* policy a key with a TTL could be evicted, so there it gets none.
local function expire(key, deadline, ...)
    if not keeps_ttl then
        return call('PERSIST', key)
    end
    if deadline ~= last_deadline then
        last_deadline, last_deadline_text = deadline, digits(deadline)
    end
    call('PEXPIREAT', key, last_deadline_text, ...)
end

-- Redis formats a number argument as a float, which costs as much as the command.
local positions = {}

local function position(lock, index)
    if lock.bare then
        return '0'
    elseif index == lock.count then
        return '-1'
    elseif index <= SHORT_LINE and not positions[index] then
        positions[index] = digits(index)
    end
    return positions[index] or index
end

local function claim_at(lock, index)
    return decode(lock.bare or call('LINDEX', lock.key, position(lock, index)), index < lock.front)
end

-- For each mode in turn, `counts` has its conflicts, how many claims hold it and how many wait.
local COUNTS_PER_MODE, HOLDERS, WAITERS = 3, 1, 2

-- Adds a claim to the summary's counts (sign 1) or takes it out (-1).
local function tally(lock, claim, sign)
    local counts, at, weight = lock.counts, claim.mode * COUNTS_PER_MODE + 1, sign * claim.weight
    for missing = #counts + 1, at + WAITERS do
        counts[missing] = 0
    end
    counts[at] = claim.conflicts
    if claim.state == WAITING then
        counts[at + WAITERS], lock.waiting = counts[at + WAITERS] + sign, lock.waiting + sign
    else
        counts[at + HOLDERS] = counts[at + HOLDERS] + sign
        lock.held_weight = lock.held_weight + weight
    end
    lock.weight, lock.changed = lock.weight + weight, true
end

local function note_deadline(lock, deadline)
    if deadline < lock.sweep_earliest then
        lock.sweep_earliest, lock.changed = deadline, true
    end
    if deadline < lock.earliest then
        lock.earliest, lock.changed = deadline, true
    end
    if deadline > lock.latest then
        lock.latest = lock.count == 1 and deadline or deadline + TTL_STEP_MS
        lock.changed, lock.outlives_ttl = true, true
    end
end

-- fingerprint, capacity, ruled: the type. unsettled: some waiter may be due a grant.
-- front: no claim before it waits. last: the last ticket. reaps: claims removed unasked.
-- earliest, latest: bounds on the deadlines. sweep_*: see sweep.lua.
local function read_summary(key, raw)
    local _, fingerprint, capacity, ruled, unsettled, count, front, last, reaps, earliest, latest,
    weight, held_weight, waiting, sweep_next, sweep_earliest, swept_at, mode_count, at =
        unpack_from(SUMMARY, raw)
    local counts = { unpack_from('<' .. string.rep(SUMMARY_MODE, mode_count), raw, at) }
    counts[#counts] = nil
    return {
        key = key, fingerprint = fingerprint, capacity = capacity, ruled = ruled,
        unsettled = unsettled, count = count, front = front, last = last, reaps = reaps,
        earliest = earliest, latest = latest, weight = weight, held_weight = held_weight,
        waiting = waiting, sweep_next = sweep_next, sweep_earliest = sweep_earliest,
        swept_at = swept_at, counts = counts,
    }
end

local summary_layouts = {}

local function write_summary(lock)
    local modes = #lock.counts / COUNTS_PER_MODE
    summary_layouts[modes] = summary_layouts[modes] or SUMMARY .. string.rep(SUMMARY_MODE, modes)
    local raw = pack(summary_layouts[modes], SUMMARY_MAGIC, lock.fingerprint, lock.capacity,
        lock.ruled, lock.unsettled, lock.count, lock.front, lock.last, lock.reaps, lock.earliest,
        lock.latest, lock.weight, lock.held_weight, lock.waiting, lock.sweep_next,
        lock.sweep_earliest, lock.swept_at, modes, unpack(lock.counts))
    call('LSET', lock.key, '0', raw)
    return raw
end

local function take_type(lock, raw)
    local _, _, _, capacity, ruled, fingerprint = unpack_from(TERMS, raw, HEAD_SIZE + 1)
    lock.fingerprint, lock.capacity, lock.ruled = fingerprint, capacity, ruled
end

-- Makes room for a line's summary, unless it is of one claim: `bare` is then that claim.
local function summarise(key)
    local raws = call('LRANGE', key, '0', '-1')
    local lock = {
        key = key, unsettled = 0, count = #raws, front = 2, last = 0, reaps = 0,
        earliest = FOR_EVER, latest = 0, weight = 0, held_weight = 0, waiting = 0,
        sweep_next = 1, sweep_earliest = FOR_EVER, swept_at = 0, counts = {},
    }
    take_type(lock, raws[1])
    for index, raw in ipairs(raws) do
        if find(raw, CLAIM_MAGIC, 1, true) ~= 1 then
            error(FOREIGN_LIST)
        end
        local claim = decode(raw, index == 1)
        tally(lock, claim, 1)
        lock.last, lock.earliest = claim.ticket, math.min(lock.earliest, claim.deadline)
        lock.latest = math.max(lock.latest, claim.deadline)
    end
    if #raws == 1 then
        lock.bare = raws[1]
    else
        call('LPUSH', key, SUMMARY_MAGIC)
    end
    return lock
end

local function is_short_line(lock)
    local counts = lock.counts
    return #counts == COUNTS_PER_MODE and counts[1] % 2 == 1 and lock.ruled == 0
        and lock.count <= SHORT_LINE and counts[1 + HOLDERS] == 1 and lock.front == 2
        and lock.reaps == 0 and lock.unsettled == 0 and life.closed_for == 0
end

-- `first` is the list's first element.
local function read_lock(key, first)
    local lock = known[key]
    if lock and lock.summary == first then
        lock.summary, lock.changed, lock.outlives_ttl, lock.swept = false, false, false, nil
    elseif find(first, SUMMARY_MAGIC, 1, true) == 1 then
        lock = read_summary(key, first)
    elseif find(first, CLAIM_MAGIC, 1, true) == 1 then
        lock = summarise(key)
    else
        error(FOREIGN_LIST)
    end
    open_count = open_count + 1
    opened[key], open_order[open_count], lock.first = lock, lock, first
    return lock
end

local function write_lock(lock)
    local key = lock.key
    if lock.count == 0 then
        return call('DEL', key)
    elseif not lock.bare and is_short_line(lock) then
        call('LPOP', key)
        if lock.count > 1 then
            return expire(key, lock.latest + TTL_STEP_MS)
        end
    elseif not lock.bare then
        lock.summary = lock.changed and write_summary(lock) or lock.first
        if not known[key] then
            known, known_count = known_count < 64 and known or {}, known_count % 64 + 1
        end
        known[key], lock.tickets = lock, nil
    end
    if lock.outlives_ttl then
        expire(key, lock.latest)
    end
end

-- A migrating slot lets nothing touch a key once it is gone, so deleting comes last. If one write
-- is refused the other locks still get theirs.
local function write_locks()
    local failure
    for index = 1, open_count do
        local lock = open_order[index]
        local ok, cause = pcall(write_lock, lock)
        opened[lock.key], open_order[index], failure = nil, false, failure or not ok and cause
    end
    open_count = 0
    if failure then
        error(failure)
    end
end
