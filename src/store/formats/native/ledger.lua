-- The ledger: the claims that this library has granted and not removed, kept in its own memory.
--
-- Redis can lose a key while its holder works on: by a flush, a swap, DEL, eviction, or the clock
-- stepping past its TTL. Whoever opens the lock next finds a claim here that is not there. That
-- claim is then *owed*: its owner's stamp changes, and the lock stays closed until the owner has
-- restored it or must be in doubt.
--
-- takes common/builtins: byte
-- takes common/clock: now steady
-- takes common/callers: callers change_stamp
-- takes common/header: header
-- takes common/format: format
-- takes native/claim: ticket_of deadline_of client_of has_id
-- gives: page_of enter strike revoke entered_as owed_ticket_of is_relied_on owe audit closed_ms

-- By database, a table of pages, each from keys to entries. Lua grows and collects a table in one
-- go, so one for a million keys would stall the server.
--
-- An entry is the bytes of the lock's one granted claim, or else a table of:
--   claims, count: bytes by ticket, and how many
--   newest: the highest ticket that has been among them
--   owed, owed_count, closed_until: the same for those that are owed, and for how long
local databases = {}
local PAGES = 256

function page_of(key)
    local database = header.caller.database
    local pages, one, other = databases[database], byte(key, -2, -1)
    local number = (one * 10 + (other or 0)) % PAGES + 1
    if not pages then
        pages = {}
        databases[database] = pages
    end
    local page = pages[number]
    if not page then
        page = {}
        pages[number] = page
    end
    return page
end

-- A string has no field of this name.
local function is_lone(entry)
    return not entry.claims
end

local function as_table(page, key)
    local entry = page[key]
    if is_lone(entry) then
        local ticket = ticket_of(entry)
        entry = { claims = { [ticket] = entry }, count = 1, newest = ticket, owed_count = 0 }
        page[key] = entry
    end
    return entry
end

local function take_out(entry, ticket)
    if entry.claims[ticket] then
        entry.claims[ticket], entry.count = nil, entry.count - 1
    elseif entry.owed_count > 0 and entry.owed[ticket] then
        entry.owed[ticket], entry.owed_count = nil, entry.owed_count - 1
    end
end

local function shrink(page, key, entry)
    if entry.count <= 1 and entry.owed_count == 0 then
        local _, raw = next(entry.claims)
        page[key] = raw
    end
end

function enter(page, key, ticket, raw)
    local entry = page[key]
    if not entry or (is_lone(entry) and ticket_of(entry) == ticket) then
        page[key] = raw
        return
    end
    entry = as_table(page, key)
    take_out(entry, ticket)
    entry.claims[ticket], entry.count = raw, entry.count + 1
    entry.newest = ticket > entry.newest and ticket or entry.newest
    shrink(page, key, entry)
end

-- The claim's bytes as they were last entered, owed or not, or nil.
function entered_as(page, key, ticket)
    local entry = page[key]
    if entry and is_lone(entry) then
        return ticket_of(entry) == ticket and entry or nil
    end
    return entry and (entry.claims[ticket] or entry.owed_count > 0 and entry.owed[ticket]) or nil
end

-- For a claim that has ended as its owner expects.
function strike(page, key, ticket)
    local entry = page[key]
    if entry and not is_lone(entry) then
        take_out(entry, ticket)
        shrink(page, key, entry)
    elseif entry and ticket_of(entry) == ticket then
        page[key] = nil
    end
end

-- For a claim that is ended behind its owner's back, whose next ping must not confirm it.
function revoke(page, key, claim)
    local owner = entered_as(page, key, claim.ticket) and callers[client_of(claim.raw)]
    if owner then
        change_stamp(owner)
    end
    strike(page, key, claim.ticket)
end

-- The ticket of the owed claim that has this id, or nil. `ticket` is tried first.
function owed_ticket_of(page, key, id, ticket)
    local entry = page[key]
    local owed = entry and not is_lone(entry) and entry.owed or {}
    if owed[ticket] and has_id(owed[ticket], id) then
        return ticket
    end
    for other, raw in pairs(owed) do
        if has_id(raw, id) then
            return other
        end
    end
end

-- The owner, if it may still take the claim for alive. One that has no grace restores nothing, and
-- one that is unknown here calls another library.
function is_relied_on(raw)
    local owner, deadline = callers[client_of(raw)], deadline_of(raw)
    if owner and owner.grace > 0
        and (deadline > now or (steady < owner.cutoff_until and deadline > owner.cutoff)) then
        return owner
    end
end

local last_closed_until = 0

-- For a claim that is gone or looks dead. Returns whether it is owed; if not, it is struck.
-- `is_back` spares a change of stamp, for an owner that has noticed and is restoring it right now.
function owe(page, key, ticket, is_back)
    local raw = entered_as(page, key, ticket)
    local owner = raw and is_relied_on(raw)
    if not owner then
        strike(page, key, ticket)
        return false
    elseif not is_back then
        change_stamp(owner)
    end
    local entry = as_table(page, key)
    take_out(entry, ticket)
    if entry.owed_count == 0 then
        entry.owed, entry.closed_until = {}, 0
    end
    entry.owed[ticket], entry.owed_count = raw, entry.owed_count + 1
    entry.closed_until = math.max(entry.closed_until, owner.heard_at + owner.grace)
    last_closed_until = math.max(last_closed_until, entry.closed_until)
    return true
end

-- Owes each claim for which is_listed(lock, ticket) is false. Redis loses whole keys, so one claim
-- that is still there speaks for all, unless the list is an older copy. `returning` is the ticket
-- of a claim for owe()'s `is_back`.
function audit(page, key, is_listed, lock, returning)
    local entry = page[key]
    local sample = is_lone(entry) and ticket_of(entry) or next(entry.claims)
    if not sample or (is_listed(lock, sample) and lock.last >= (entry.newest or 0)) then
        return
    end
    for ticket in pairs(as_table(page, key).claims) do
        if not is_listed(lock, ticket) then
            owe(page, key, ticket, ticket == returning)
        end
    end
end

-- How long the lock stays closed for the claims that are owed. Once that is 0 somebody may succeed
-- them, so they are struck.
function closed_ms(page, key)
    local entry = page[key]
    if not entry or is_lone(entry) or entry.owed_count == 0 then
        return 0
    elseif steady < entry.closed_until then
        return entry.closed_until - steady
    end
    entry.owed, entry.owed_count = nil, 0
    shrink(page, key, entry)
    return 0
end

-- Calls visit(page, key, ticket, raw) for each of an entry's claims that is not owed.
local function each_claim(page, key, visit)
    local entry = page[key]
    for ticket, raw in pairs(is_lone(entry) and { [ticket_of(entry)] = entry } or entry.claims) do
        visit(page, key, ticket, raw)
    end
end

local ENTRIES_PER_VISIT = 128

-- A new client waits for the claims that a silence may have killed early, so that its first try is
-- not turned away by a holder that died long ago.
function format.pause_ms()
    local closed_until, left = last_closed_until, ENTRIES_PER_VISIT
    local function visit(_, _, _, raw)
        local owner = deadline_of(raw) <= now and is_relied_on(raw)
        closed_until, left = math.max(closed_until, owner and owner.cutoff_until or 0), left - 1
    end
    for _, page in pairs(databases[header.caller.database] or {}) do
        local key = next(page)
        while key and left > 0 do
            each_claim(page, key, visit)
            key = next(page, key)
        end
    end
    return math.max(closed_until - steady, 0)
end

local tidy_database, tidy_number, tidy_key = nil, PAGES, nil

local function strike_if_dead(page, key, ticket, raw)
    if not is_relied_on(raw) then
        strike(page, key, ticket)
    end
end

local function tidy_entry(page, key)
    closed_ms(page, key)
    local entry = page[key]
    if entry and (is_lone(entry) or entry.count <= ENTRIES_PER_VISIT) then
        each_claim(page, key, strike_if_dead)
    elseif entry then
        strike_if_dead(page, key, next(entry.claims))
    end
end

local PAGE_COST = 8

-- Strikes what dead holders have left, a little at a time. A table that has grown since the last
-- visit may no longer have the key to go on from, and the rest of that page then waits a round.
function format.tidy()
    local left = ENTRIES_PER_VISIT
    while left > 0 do
        local page, ok = tidy_database and databases[tidy_database][tidy_number], false
        if page then
            ok, tidy_key = pcall(next, page, tidy_key)
        end
        if ok and tidy_key then
            tidy_entry(page, tidy_key)
            left = left - 1
        else
            tidy_key, tidy_number, left = nil, tidy_number % PAGES + 1, left - PAGE_COST
            tidy_database = tidy_number > 1 and tidy_database or (next(databases, tidy_database))
            tidy_number = tidy_database and tidy_number or PAGES
        end
    end
end

function format.forget()
    databases, tidy_database, tidy_number, tidy_key = {}, nil, PAGES, nil
end
