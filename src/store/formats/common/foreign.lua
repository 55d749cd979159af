-- What the formats of other libraries share: a lease is a TTL, and an owner is some text. Their
-- keys may lie among the application's own. Such a format adds two functions:
--
-- format.holders(key, strict) lists {type, mode, owner, ttl} for each holder, and throws for other
-- data. With `strict` it leaves out what may as well be data. format.free(key, type) forces a lock.
--
-- takes numbers: OP_INSPECT OP_FORCE OP_SWEEP FLAG_STRICT CODE_MISMATCH
-- takes common/builtins: call pack band sub digits
-- takes common/clock: now
-- takes common/format: handlers format
-- takes common/answer: done_with busy
-- takes common/record: stand_in inspection
-- gives: NO_KEY NO_TTL OWNER_MAX prolong busy_for foreign_data

NO_KEY, NO_TTL = -2, -1 -- from PTTL
OWNER_MAX = 256

-- Never shortens, and always writes, because WAIT covers only real writes.
function prolong(key, lease)
    call('PEXPIRE', key, digits(math.max(lease, call('PTTL', key), 1)))
end

function busy_for(ttl, lease)
    return busy(ttl == NO_TTL and lease or ttl)
end

function foreign_data()
    error({ code = CODE_MISMATCH, text = 'data that is not a lock' })
end

handlers[OP_INSPECT] = function(key, op)
    local raws = {}
    for index, holder in ipairs(format.holders(key, band(op.flags, FLAG_STRICT) ~= 0)) do
        raws[index] = stand_in(0, holder.ttl == NO_TTL and 0 or now + holder.ttl, 1, holder.type,
            holder.mode, sub(holder.owner, 1, OWNER_MAX))
    end
    return inspection(raws, 0)
end

-- No claim has a ticket, so it is every holder or none.
handlers[OP_FORCE] = function(key, op)
    local holders = format.holders(key, false)
    local removed = op.ticket == 0 and #holders or 0
    if removed > 0 then
        format.free(key, holders[1].type)
    end
    return done_with(pack('<d', removed))
end

-- The dead expire by themselves.
handlers[OP_SWEEP] = function()
    local removed, more = 0, 0
    return done_with(pack('<dB', removed, more))
end
