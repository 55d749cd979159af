-- What every part of a library knows about the call in progress. A library is several files joined
-- in the order that lua.am gives, so each file sees the locals of those before it.

-- store/redis/library.c declares these ahead of the text.
-- luacheck: read globals LIBRARY RULE RULE_FINGERPRINT

-- Not every format uses all of this file.
-- luacheck: push ignore 211 231

-- These numbers are those of store/op.h and store/redis/wire.h.
local HELLO, ACQUIRE, RENEW, RELEASE = 1, 2, 3, 4
local INSPECT, FORCE, SWEEP, SCAN, INFO = 5, 6, 7, 8, 9
local DONE, BUSY, MISSING, LATER, MISMATCH, INVALID, DENIED, FAULT = 0, 2, 3, 4, 5, 7, 9, 10
local TRY, RESENT = 1, 2

-- A claim's description, the `body` of an operation (store/redis/wire.h). A release sends the id alone.
local TERMS, ID_FROM, ID_TO = '<BHI4I4Bd', 21, 56

-- Redis hides its libraries while this text loads, so the first call binds them.
local call, pack, unpack_from, band, find, sub, concat

local now, now_us -- the server's clock, read once a call
local timed -- false if this call has not read it: see serve.lua
local sender, highest_seen, wake_prefix, keeps_ttl

-- A handler takes (key, flags, ticket, lease, place, body, extra, stamp, second key) and returns
-- (code, ticket, milliseconds until it is worth asking again, reaps, text).
local handlers = {}

-- What is an operation's own in a run of like ones: ticket, body and extra.
local OPERATION = '<dHc0I4c0'

-- A shortcut takes (keys, the run's first and last, batch, position in it, lease) and serves as
-- many as it likes from the front, which all get DONE. It returns (next key, position, ticket).
local shortcuts = {}

-- What a format adds: the commands it needs, the type of its keys, and what ends a call.
local format = {}

-- A 32-bit server cuts '%d' to 32 bits, and Redis 7.2.0 to 7.2.4 pass a round number as 1e+8.
local function digits(number)
    return string.format('%.0f', number)
end

-- luacheck: pop
