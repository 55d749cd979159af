-- The ledger: the claims that this library has granted and not removed, kept in its own memory.
--
-- Redis can lose a key while its holder works on: by a flush, a swap, DEL, eviction, or the clock
-- stepping past its TTL. Whoever opens the lock next finds a claim here that is not there. That
-- claim is then *owed*: its owner's stamp changes, and the lock stays closed until the owner has
-- restored it or must be in doubt.
--
-- takes common/builtins: sub
-- takes common/clock: now steady
-- takes common/callers: callers change_stamp_soon
-- takes common/header: caller
-- takes common/format: format
-- takes native/claim: ticket_of deadline_of client_of has_id
-- gives: page_of enter strike revoke entered_as owed_ticket_of is_relied_on owe audit closed_ms
-- gives: entries_owing compact

-- By database, a table of pages by the last two bytes of a key, each from keys to entries. Lua
-- grows and collects a table in one go, so one for a million keys would stall the server.
--
-- An entry is the bytes of the lock's one granted claim, or else a table of:
--   claims, count: bytes by ticket, and how many
--   newest: the highest ticket that has been among them
--   owed, owed_count, closed_until: the same for those that are owed, and for how long
local databases = {}

-- A busy lock's page is asked for again and again.
local last_key, last_database, last_page

function page_of(key)
    local database = caller.database
    if key == last_key and database == last_database then
        return last_page
    end
    local pages, name = databases[database], sub(key, -2)
    local page = pages and pages[name]
    if not page then
        pages, page = pages or {}, {}
        databases[database], pages[name] = pages, page
    end
    last_key, last_database, last_page = key, database, page
    return page
end

-- How many entries have claims that are owed. Mostly none has, and nobody need look.
entries_owing = 0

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
    local claims = entry.claims
    if claims[ticket] then
        claims[ticket], entry.count = nil, entry.count - 1
    elseif entry.owed_count > 0 and entry.owed[ticket] then
        entry.owed[ticket], entry.owed_count = nil, entry.owed_count - 1
        entries_owing = entries_owing - (entry.owed_count == 0 and 1 or 0)
    end
end

-- A busy lock's entry stays a table between its holders. This turns it back into bytes, or nothing.
function compact(page, key)
    local entry = page[key]
    if entry and not is_lone(entry) and entry.count <= 1 and entry.owed_count == 0 then
        local _, raw = next(entry.claims)
        page[key] = raw
    end
end

function enter(page, key, ticket, raw)
    local entry = page[key]
    local claims = entry and entry.claims
    if not claims then
        if not entry or ticket_of(entry) == ticket then
            page[key] = raw
            return
        end
        entry = as_table(page, key)
        claims = entry.claims
    elseif claims[ticket] or entry.owed_count > 0 then
        take_out(entry, ticket)
    end
    claims[ticket], entry.count = raw, entry.count + 1
    if ticket > entry.newest then
        entry.newest = ticket
    end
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
    if entry and entry.claims then
        take_out(entry, ticket)
    elseif entry and ticket_of(entry) == ticket then
        page[key] = nil
    end
end

-- For a claim that is ended behind its owner's back, whose next ping must not confirm it.
function revoke(page, key, claim)
    local owner = entered_as(page, key, claim.ticket) and callers[client_of(claim.raw)]
    if owner then
        change_stamp_soon(owner)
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
function owe(page, key, ticket)
    local raw = entered_as(page, key, ticket)
    local owner = raw and is_relied_on(raw)
    if not owner then
        strike(page, key, ticket)
        return false
    end
    local entry = as_table(page, key)
    take_out(entry, ticket)
    if entry.owed_count == 0 then
        entry.owed, entry.closed_until, entries_owing = {}, 0, entries_owing + 1
    end
    entry.owed[ticket], entry.owed_count = raw, entry.owed_count + 1
    entry.closed_until = math.max(entry.closed_until, change_stamp_soon(owner))
    last_closed_until = math.max(last_closed_until, entry.closed_until)
    return true
end

-- Owes each claim for which is_listed(lock, ticket) is false. Redis loses whole keys, so one claim
-- that is still there speaks for all, unless the list is an older copy.
function audit(page, key, is_listed, lock)
    local entry = page[key]
    local sample = is_lone(entry) and ticket_of(entry) or next(entry.claims)
    if not sample or (is_listed(lock, sample) and lock.last >= (entry.newest or 0)) then
        return
    end
    for ticket in pairs(as_table(page, key).claims) do
        if not is_listed(lock, ticket) then
            owe(page, key, ticket)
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
    entry.owed, entry.owed_count, entries_owing = nil, 0, entries_owing - 1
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
    for _, page in pairs(databases[caller.database] or {}) do
        local key = next(page)
        while key and left > 0 do
            each_claim(page, key, visit)
            key = next(page, key)
        end
    end
    return math.max(closed_until - steady, 0)
end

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
    compact(page, key)
end

-- As next(), for a table that may have changed since `after` was its key. If it has grown it may no
-- longer know that key, and the rest of it then waits for the next round.
local function resume(items, after)
    local ok, key = pcall(next, items, after)
    return ok and key or nil
end

local PAGE_COST = 8
local tidy_database, tidy_name, tidy_key

-- Strikes what dead holders have left, a little at a time.
function format.tidy()
    local left = ENTRIES_PER_VISIT
    while left > 0 do
        local pages = databases[tidy_database]
        local page = pages and pages[tidy_name]
        tidy_key, left = page and resume(page, tidy_key), left - 1
        if tidy_key then
            tidy_entry(page, tidy_key)
        else
            if page and not next(page) then
                pages[tidy_name], last_key = nil, nil
            end
            tidy_name, left = pages and resume(pages, tidy_name), left - PAGE_COST
            if not tidy_name then
                tidy_database = resume(databases, tidy_database)
                return
            end
        end
    end
end

function format.forget()
    databases, entries_owing, last_key = {}, 0, nil
end
