-- The ping, whose reply carries the stamp.
--
-- takes numbers: OP_PING
-- takes common/builtins: call try_call
-- takes common/format: handlers
-- takes common/answer: done busy

-- WAIT counts even a frozen replica unless something has been written, so where there are replicas
-- the ping writes to `scratch_key`, and leaves nothing behind. A cluster node may refuse, as when
-- the key's slot is migrating. The answer is DONE only if it wrote.
handlers[OP_PING] = function(_, op)
    local scratch_key = op.arguments
    if scratch_key == '' or type(try_call('RPUSH', scratch_key, '')) ~= 'number' then
        return busy(0)
    end
    call('DEL', scratch_key)
    return done()
end
