-- Telling clients what became of their claims: one message a client and call. The caller's own
-- notices ride back on the reply.

local GRANTED, EVICTED, OPENED = 1, 2, 3 -- as in store/store.h

local outbox

-- `id` is a claim's id: 22 characters of its client, then 14 of its serial.
local function notify(kind, id, ticket, reaps)
    local client = sub(id, 1, 22)
    outbox = outbox or {}
    local notices = outbox[client] or {}
    outbox[client] = notices
    notices[#notices + 1] = pack('<Bc14dd', kind, sub(id, 23), ticket, reaps)
end

local function notify_owner(kind, claim, reaps)
    notify(kind, sub(claim.raw, CLAIM_ID, HEAD_SIZE + ID_TO), claim.ticket, reaps)
end

local function send_notices()
    local sending, own = outbox, nil
    outbox = nil
    for client, notices in pairs(sending) do
        if client == sender then
            own = concat(notices)
        else
            -- Waiters also ask by themselves, so a refusal must not fail the call.
            redis.pcall('SPUBLISH', wake_prefix .. client, concat(notices))
        end
    end
    return own
end
