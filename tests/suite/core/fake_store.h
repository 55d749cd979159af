// One read/write lock's list of claims, as the Lua keeps it, with no I/O and the time given.
#ifndef TEST_CORE_FAKE_STORE_H
#define TEST_CORE_FAKE_STORE_H

#include "core/driver.h"

#include <algorithm>
#include <functional>
#include <vector>

namespace core
{

struct FakeStore {
    struct Claim {
        uint64_t id;
        uint64_t ticket;
        bool writes;
        int64_t deadline_ms;
        bool granted;
    };

    lk_answer_t serve(uint64_t id, bool writes, const lk_op_t &request, int64_t now_ms)
    {
        reaps_ += remove([&](const Claim &claim) { return claim.deadline_ms <= now_ms; });
        const bool asks = request.opcode == LK_OP_ACQUIRE;
        auto own = std::find_if(claims.begin(), claims.end(), [&](const Claim &claim) {
            return claim.id == id && names_ticket(request, claim.ticket);
        });
        if (asks && (own == claims.end() || !request.repeats)) {
            own = claims.insert(claims.end(), {id, ++last_ticket_, writes, 0, false});
            own->granted = is_unblocked(*own);
        }
        if (own == claims.end())
            return reply(LK_MISSING);
        if (request.opcode == LK_OP_RELEASE) {
            remove([ticket = own->ticket](const Claim &claim) { return claim.ticket == ticket; });
            return reply(LK_DONE);
        }
        own->deadline_ms = std::max(own->deadline_ms,
                                    now_ms + (own->granted ? request.lease_ms : request.place_ms));
        int64_t earliest = own->deadline_ms;
        for (const Claim &claim : claims)
            earliest = std::min(earliest, claim.deadline_ms);
        return reply(own->granted ? LK_DONE : LK_QUEUED, own->ticket, earliest - now_ms, reaps_);
    }

    // The grants that have become possible since the last call.
    std::vector<lk_notice_t> take_notices()
    {
        std::vector<lk_notice_t> notices;
        for (const Claim &claim : granted_)
            notices.push_back({LK_NOTICE_GRANTED, claim.id, claim.ticket, reaps_});
        granted_.clear();
        return notices;
    }

    std::vector<Claim> claims;

private:
    static bool names_ticket(const lk_op_t &request, uint64_t ticket)
    {
        if (request.opcode == LK_OP_ACQUIRE)
            return ticket > request.acquire.ticket_floor;
        if (request.opcode == LK_OP_RENEW)
            return ticket == request.renew.ticket;
        return request.release.knows_ticket ? ticket == request.release.ticket
                                            : ticket > request.release.ticket_floor;
    }

    bool is_unblocked(const Claim &claim) const
    {
        return std::none_of(claims.begin(), claims.end(), [&](const Claim &other) {
            return other.ticket < claim.ticket && (other.writes || claim.writes);
        });
    }

    bool remove(const std::function<bool(const Claim &)> &doomed)
    {
        const size_t before = claims.size();
        claims.erase(std::remove_if(claims.begin(), claims.end(), doomed), claims.end());
        for (Claim &claim : claims) {
            if (!claim.granted && is_unblocked(claim)) {
                claim.granted = true;
                granted_.push_back(claim);
            }
        }
        return claims.size() < before;
    }

    std::vector<Claim> granted_;
    uint64_t last_ticket_ = 0;
    uint64_t reaps_ = 0;
};

} // namespace core

#endif
