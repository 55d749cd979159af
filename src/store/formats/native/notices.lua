-- Telling clients what became of their claims: one message a client and call. The caller's own
-- notices ride back on the reply.

local GRANTED, EVICTED, OPENED = 1, 2, 3 -- as in store/store.h

local outbox, recipients, recipient_count = {}, {}, 0

local function post(client, notice)
    local earlier = outbox[client]
    if earlier then
        outbox[client] = earlier .. notice
    else
        recipient_count = recipient_count + 1
        outbox[client], recipients[recipient_count] = notice, client
    end
end

-- `id` has a claim's id from byte `at` on: 22 characters of its client, then 14 of its serial.
local function notify(kind, id, ticket, reaps, at)
    local client, serial = unpack_from('c22c14', id, at)
    post(client, pack('<Bc14dd', kind, serial, ticket, reaps))
end

local function notify_owner(kind, claim, reaps)
    notify(kind, claim.raw, claim.ticket, reaps, CLAIM_ID)
end

local function send_notices()
    local own
    for index = 1, recipient_count do
        local client = recipients[index]
        if client == sender then
            own = outbox[client]
        else
            -- Waiters also ask by themselves, so a refusal must not fail the call.
            redis.pcall('SPUBLISH', wake_prefix .. client, outbox[client])
        end
        outbox[client] = nil
    end
    recipient_count = 0
    return own
end
