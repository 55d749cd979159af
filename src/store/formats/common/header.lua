-- What the call in progress says about its caller. redis/wire.c packs it.
--
-- takes common/builtins: unpack_from
-- takes common/callers: callers add_caller
-- gives: header read_header

-- sender, caller: the client's id, and its record in callers.lua
-- generation: how many connections it has abandoned
-- highest_ticket, known_stamp, longest_grace: what it has heard from servers
-- idle_ms: how long ago it read the reply to its last call, or 0 if it has not
-- keeps_ttl: false under a volatile-* policy, which could evict a key that has one
-- sharded, elected: the server is in a cluster; it is in a cluster or has sentinels
-- wake_prefix: what stands before a client's id in the name of its channel
header = {}

local AFTER_SETTINGS = 17

-- Returns how many operations follow, and where.
function read_header(batch)
    local it = header
    local keeps_ttl, sharded, elected, count, at
    it.sender, it.generation, it.highest_ticket, it.known_stamp, it.longest_grace, it.idle_ms,
    keeps_ttl, sharded, elected, count, it.wake_prefix, at =
        unpack_from('<c22dddddBBBHHc0', batch, AFTER_SETTINGS)
    it.keeps_ttl, it.sharded, it.elected = keeps_ttl == 1, sharded == 1, elected == 1
    it.caller = callers[it.sender] or add_caller(it.sender, batch)
    return count, at
end
