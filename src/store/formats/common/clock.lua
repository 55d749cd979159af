-- The server's clock, read once a call. `now` and `now_us` are the wall clock, on which deadlines
-- and tickets are kept. `steady` is that clock in milliseconds less the steps that it may have
-- taken, so that a wait measured on it is never cut short.
--
-- takes common/builtins: try_call
-- gives: now now_us steady read_clock discount_step

local second_text, second_us
local discounted = 0

-- False if the user may not.
function read_clock()
    local clock = try_call('TIME')
    if clock.err then
        return false
    elseif clock[1] ~= second_text then
        second_text, second_us = clock[1], clock[1] * 1000000
    end
    now_us = second_us + clock[2]
    now = (now_us - now_us % 1000) / 1000
    steady = now - discounted
    return true
end

function discount_step(step_ms)
    discounted = discounted + step_ms
    steady = now - discounted
end
