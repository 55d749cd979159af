-- The ping, whose reply carries the stamp.
-- Shares no locals.

local PING = 16

-- WAIT counts even a frozen replica unless something has been written, so where there are replicas
-- the ping writes to `scratch_key`, and leaves nothing behind. A cluster node may refuse, as when
-- the key's slot is migrating. The answer is DONE only if it wrote.
handlers[PING] = function(_, _, _, _, _, _, scratch_key)
    if scratch_key == '' or type(redis.pcall('RPUSH', scratch_key, '')) ~= 'number' then
        return BUSY
    end
    call('DEL', scratch_key)
    return DONE
end
