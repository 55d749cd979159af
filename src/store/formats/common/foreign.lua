-- What the formats of other libraries share: a lease is a TTL, and an owner is some text. Their
-- keys may lie among the application's own.

local NO_KEY, NO_TTL = -2, -1 -- from PTTL
local OWNER_MAX = 256

-- Never shortens, and always writes, because WAIT covers only real writes.
local function prolong(key, lease)
    call('PEXPIRE', key, digits(math.max(lease, call('PTTL', key), 1)))
end

local function busy(ttl, lease)
    return BUSY, 0, ttl == NO_TTL and lease or ttl
end

local function foreign_data()
    error({ code = MISMATCH, text = 'data that is not a lock' })
end

-- format.holders(key, strict) lists {type, mode, owner, ttl} for each holder, and throws for other
-- data. With `strict`, which a listing asks for by TRY, it leaves out what may as well be data.
handlers[INSPECT] = function(key, flags)
    local parts = {}
    for index, holder in ipairs(format.holders(key, band(flags, TRY) ~= 0)) do
        local raw = stand_in(0, holder.ttl == NO_TTL and 0 or now + holder.ttl, 1, holder.type,
            holder.mode, sub(holder.owner, 1, OWNER_MAX))
        parts[index] = pack('<I4c0', #raw, raw)
    end
    return DONE, now_us, 0, 0, concat(parts)
end

-- No claim has a ticket, so it is every holder or none.
handlers[FORCE] = function(key, _, ticket)
    local holders = format.holders(key, false)
    if ticket ~= 0 or #holders == 0 then
        return DONE
    end
    format.free(key, holders[1].type)
    return DONE, 0, 0, #holders
end

-- The dead expire by themselves.
handlers[SWEEP] = function()
    return DONE
end
