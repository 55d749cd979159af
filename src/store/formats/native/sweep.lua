-- Removing dead claims. A sweep walks the list a slice a call, from `sweep_next`, and ends by
-- raising the summary's bound on the earliest deadline.

local SWEEP_SLICE = 256

-- Waiters ask again at that bound. Sweeping early keeps it beyond their next renewal while they
-- all live, so that they do not ask at once and for nothing.
local SWEEP_AHEAD_MS, SWEEP_PAUSE_MS = 1100, 250

-- Removes those of the claims from number `from` on that `doomed` picks, and returns how many.
local function remove_where(lock, from, raws, doomed)
    local removed = 0
    for offset = #raws, 1, -1 do
        if doomed(raws[offset]) then
            local index = from + offset - 1
            if not lock.bare then
                call('LSET', lock.key, index, '')
            end
            forget(lock, index, decode(raws[offset], index < lock.front))
            removed = removed + 1
        end
    end
    if removed > 0 and not lock.bare then
        call('LREM', lock.key, removed, '')
    end
    if removed > 0 then
        lock.bare, lock.reaps, lock.unsettled = nil, lock.reaps + 1, 1
    end
    return removed
end

local function sweep_slice(lock)
    local from = lock.sweep_next
    if from == 1 then
        lock.sweep_earliest = FOR_EVER
    end
    local raws = claims_between(lock, from, from + SWEEP_SLICE - 1)
    lock.sweep_next, lock.changed = from + #raws, true
    lock.swept = remove_where(lock, from, raws, function(raw)
        local deadline = unpack_from('<d', raw, 13)
        if deadline > now and deadline < lock.sweep_earliest then
            lock.sweep_earliest = deadline
        end
        return deadline <= now
    end)
    if lock.sweep_next > lock.count then
        lock.earliest, lock.sweep_next, lock.swept_at = lock.sweep_earliest, 1, now
    end
end

-- The lock under a key, swept and settled, or nil. `first` is its first element, if known.
local function open(key, first)
    local lock = opened[key]
    if lock then
        return lock
    end
    first = first or call('LINDEX', key, '0')
    if not first then
        return nil
    end
    lock = read_lock(key, first)
    -- In a grace, a claim that looks dead in an old snapshot may be about to be renewed.
    if timed and life.closed_for == 0 and (now >= lock.earliest or lock.sweep_next > 1
            or (lock.waiting > 0 and now >= lock.earliest - SWEEP_AHEAD_MS
                and now >= lock.swept_at + SWEEP_PAUSE_MS)) then
        sweep_slice(lock)
    end
    if lock.unsettled == 1 then
        settle(lock)
    end
    return lock
end

-- How long a waiter can sleep before a claim ahead of it may die.
local function patience(lock)
    return lock.unsettled == 1 and 1 or math.max(lock.earliest - now, 1)
end
