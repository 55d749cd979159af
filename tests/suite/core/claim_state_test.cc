// The claim machine, case by case. Each life asks at time 0 and gets ticket 7.
#include "core/driver.h"

using namespace core;

namespace
{

constexpr uint64_t ticket = 7;

Life asking(int64_t lease_ms = 30000, int64_t limit_ms = 0)
{
    Life life(lease_ms, limit_ms);
    EXPECT_EQ(life.post(LK_ON_TICK, 0), LK_DO_SEND);
    EXPECT_EQ(life.request.opcode, LK_OP_ACQUIRE);
    return life;
}

Life holding(int64_t lease_ms = 30000, int64_t limit_ms = 0)
{
    Life life = asking(lease_ms, limit_ms);
    EXPECT_EQ(life.answer(reply(LK_DONE, ticket), ms), LK_DO_GRANT);
    return life;
}

Life waiting(int64_t lease_ms = 30000, int64_t limit_ms = 0)
{
    Life life = asking(lease_ms, limit_ms);
    EXPECT_EQ(life.answer(reply(LK_QUEUED, ticket), ms), LK_DO_SUBSCRIBE);
    return life;
}

// Ticks it when it asks to be, which must be to send. Gives that time.
lk_time_t next_send(Life &life)
{
    const lk_time_t now = life.wake_at();
    EXPECT_EQ(life.post(LK_ON_TICK, now), LK_DO_SEND);
    return now;
}

TEST(ClaimLife, ValidityRunsFromTheSendLessAMargin)
{
    Life life = asking(1000);
    EXPECT_EQ(life.answer(reply(LK_DONE, ticket), 300 * ms), LK_DO_GRANT);
    EXPECT_EQ(life.valid_until, 988 * ms);

    const lk_time_t sent = next_send(life);
    EXPECT_NEAR(sent, 330 * ms, 4 * ms);
    EXPECT_EQ(life.request.opcode, LK_OP_RENEW);
    EXPECT_EQ(life.valid_until, 988 * ms);
    life.answer(reply(LK_DONE, ticket), 900 * ms);
    EXPECT_EQ(life.valid_until, sent + 988 * ms);
}

TEST(ClaimLife, RenewalIsRetriedUntilValidityEnds)
{
    Life life = holding(1000);
    int attempts = 0;
    for (; life.wake_at() < life.valid_until; attempts++)
        EXPECT_EQ(life.answer(reply(LK_FAILED), next_send(life)), 0U);
    EXPECT_GE(attempts, 6);
    EXPECT_LE(attempts, 30);
    EXPECT_EQ(life.wake_at(), 988 * ms);
    EXPECT_EQ(life.post(LK_ON_TICK, 988 * ms), LK_DO_LOSE);
}

TEST(ClaimLife, LostIsFinal)
{
    Life life = holding(1000);
    next_send(life);
    EXPECT_EQ(life.answer(reply(LK_DONE, ticket), 988 * ms), LK_DO_LOSE);
    EXPECT_EQ(life.hear(grant_of(ticket), 989 * ms), 0U);
    for (auto kind : {LK_ON_TICK, LK_ON_PROMPT, LK_ON_NEW_CONTACT, LK_ON_MISSING})
        EXPECT_EQ(life.post(kind, 990 * ms), 0U);
    EXPECT_EQ(life.phase, LK_PHASE_LOST);
    EXPECT_EQ(life.wake_at(), LK_NEVER);

    // Redis did renew it, so there is something to release.
    EXPECT_EQ(life.post(LK_ON_LEAVE, 991 * ms), LK_DO_SEND);
    EXPECT_EQ(life.request.opcode, LK_OP_RELEASE);
}

TEST(ClaimLife, HoldIsLostWhenRedisSaysSo)
{
    Life missing = holding();
    EXPECT_EQ(missing.answer(reply(LK_MISSING), next_send(missing)), LK_DO_LOSE);

    Life replaced = holding();
    replaced.failure = LK_MISMATCH;
    EXPECT_EQ(replaced.answer(reply(LK_FAILED), next_send(replaced)), LK_DO_LOSE);

    Life forced = holding();
    EXPECT_EQ(forced.hear({LK_NOTICE_FORCED, 0, ticket - 1, 0}, 2 * ms), 0U);
    EXPECT_EQ(forced.hear({LK_NOTICE_FORCED, 0, ticket, 0}, 2 * ms), LK_DO_LOSE);
}

TEST(ClaimLife, LateGrantIsConfirmedBeforeItIsUsed)
{
    Life life = asking(1000);
    EXPECT_EQ(life.answer(reply(LK_DONE, ticket), 988 * ms), LK_DO_SEND | LK_DO_SUBSCRIBE);
    EXPECT_EQ(life.request.opcode, LK_OP_RENEW);
    EXPECT_FALSE(life.request.renew.holding);
    EXPECT_EQ(life.hear(grant_of(ticket), 989 * ms), 0U);
    EXPECT_EQ(life.answer(reply(LK_DONE, ticket), 990 * ms), LK_DO_GRANT);

    Life in_doubt = asking();
    in_doubt.sure_until = 5 * ms;
    EXPECT_EQ(in_doubt.answer(reply(LK_DONE, ticket), 5 * ms) & LK_DO_GRANT, 0U);
}

TEST(ClaimLife, GrantMessageRunsOnThePlacesLeaseAndThenRaisesIt)
{
    Life life = waiting();
    EXPECT_EQ(life.hear(grant_of(ticket), 500 * ms), LK_DO_GRANT);
    EXPECT_EQ(life.valid_until, 2968 * ms);
    EXPECT_EQ(next_send(life), 520 * ms);
    EXPECT_EQ(life.request.lease_ms, 30000);
    EXPECT_TRUE(life.request.renew.holding);
}

TEST(ClaimLife, GrantMessageThatFailsAConditionOnlyPromptsAQuestion)
{
    const auto only_asks = [](Life life, const lk_notice_t &notice, lk_time_t now) {
        return life.hear(notice, now) == LK_DO_SEND && life.phase == LK_PHASE_WAITING &&
               !life.request.renew.holding;
    };
    Life in_doubt = waiting();
    in_doubt.sure_until = 10 * ms;
    Life lengthy = waiting();
    lengthy.brief = false;
    EXPECT_TRUE(only_asks(lengthy, grant_of(ticket), 10 * ms));
    EXPECT_TRUE(only_asks(in_doubt, grant_of(ticket), 10 * ms));
    EXPECT_TRUE(only_asks(waiting(), grant_of(ticket, 1), 10 * ms)) << "something was reaped";
    EXPECT_TRUE(only_asks(waiting(), grant_of(ticket), 1968 * ms)) << "no room to raise it";
    EXPECT_TRUE(only_asks(waiting(), grant_of(ticket), 5000 * ms)) << "the place has lapsed";
    EXPECT_TRUE(only_asks(waiting(500, 500), grant_of(ticket), 10 * ms)) << "a fixed lease";
    EXPECT_EQ(waiting().hear(grant_of(ticket + 1), 10 * ms), 0U) << "another ticket";
}

TEST(ClaimLife, GrantMessageAheadOfTheAnswerCountsOnceThePlaceIsAcknowledged)
{
    for (uint64_t named : {ticket, ticket - 1}) {
        Life life = asking();
        EXPECT_EQ(life.hear(grant_of(named), ms), 0U);
        EXPECT_EQ(life.answer(reply(LK_QUEUED, ticket), 2 * ms),
                  named == ticket ? LK_DO_GRANT : LK_DO_SUBSCRIBE);
    }
}

TEST(ClaimLife, WaiterAsksAgainWhenTheClaimAheadRunsOutOrItsPlaceIsDue)
{
    Life life = asking();
    life.answer(reply(LK_QUEUED, ticket, 200), ms);
    EXPECT_EQ(next_send(life), 202 * ms);
    life.answer(reply(LK_QUEUED, ticket), 203 * ms);
    EXPECT_NEAR(next_send(life), 1194 * ms, 8 * ms);
    EXPECT_EQ(life.request.place_ms, 3000);
}

TEST(ClaimLife, LapsedPlaceQueuesAgainAndIgnoresItsOldTicket)
{
    Life life = waiting();
    life.post(LK_ON_TICK, 9000 * ms);
    EXPECT_EQ(life.answer(reply(LK_MISSING), 9001 * ms), LK_DO_SEND);
    EXPECT_EQ(life.request.opcode, LK_OP_ACQUIRE);
    EXPECT_EQ(life.hear(grant_of(ticket), 9002 * ms), 0U);
    EXPECT_EQ(life.answer(reply(LK_QUEUED, 20), 9003 * ms), 0U);
    EXPECT_EQ(life.hear(grant_of(ticket), 9004 * ms), 0U);
    EXPECT_EQ(life.hear(grant_of(20), 9005 * ms), LK_DO_GRANT);
}

TEST(ClaimLife, FixedLeaseIsNeverRenewedAndRunsFromItsGrant)
{
    Life life = waiting(500, 500);
    EXPECT_EQ(life.request.place_ms, 500);
    life.hear(grant_of(ticket), 100 * ms);
    EXPECT_EQ(life.answer(reply(LK_DONE, ticket), 101 * ms), LK_DO_GRANT);
    EXPECT_EQ(life.wake_at(), 593 * ms);
    EXPECT_EQ(life.post(LK_ON_TICK, 593 * ms), LK_DO_LOSE);
}

TEST(ClaimLife, LimitedLeaseIsRenewedUpToItsLimitAndNoFurther)
{
    Life life = holding(1000, 5000);
    lk_time_t deadline = 0;
    while (life.wake_at() < life.valid_until) {
        const lk_time_t now = next_send(life);
        deadline = now + life.request.lease_ms * ms;
        life.answer(reply(LK_DONE, ticket), now + ms);
    }
    EXPECT_EQ(life.valid_until, 4948 * ms);
    EXPECT_GT(deadline, life.valid_until);
    EXPECT_LE(deadline, 5000 * ms);
}

TEST(ClaimLife, GivingUpWithAnAcquireInFlightUndoesWhateverItDid)
{
    for (auto outcome : {LK_DONE, LK_QUEUED, LK_FAILED}) {
        Life life = asking();
        EXPECT_EQ(life.post(LK_ON_LEAVE, ms), 0U);
        EXPECT_EQ(life.hear(grant_of(ticket), ms), 0U);
        EXPECT_EQ(life.answer(reply(outcome, ticket), 2 * ms), LK_DO_SEND);
        EXPECT_EQ(life.request.opcode, LK_OP_RELEASE);
        EXPECT_EQ(life.request.release.knows_ticket, outcome != LK_FAILED);
        life.answer(reply(LK_DONE), 3 * ms);
        EXPECT_EQ(life.phase, LK_PHASE_GONE);
    }
    Life refused = asking();
    refused.post(LK_ON_LEAVE, ms);
    EXPECT_EQ(refused.answer(reply(LK_BUSY), 2 * ms), 0U);
    EXPECT_EQ(refused.phase, LK_PHASE_GONE);
}

TEST(ClaimLife, UncertainAcquireIsResentAsSuchButARefusalIsFinal)
{
    Life life = asking();
    EXPECT_FALSE(life.request.repeats);
    EXPECT_EQ(life.answer(reply(LK_FAILED), ms), 0U);
    const lk_time_t now = next_send(life);
    EXPECT_TRUE(life.request.repeats);
    life.failure = LK_DENIED;
    EXPECT_EQ(life.answer(reply(LK_FAILED), now), LK_DO_FAIL);
}

TEST(ClaimLife, ReleaseIsRetriedForOneLease)
{
    Life life = holding(1000);
    lk_time_t now = 10 * ms;
    life.post(LK_ON_LEAVE, now);
    while (life.answer(reply(LK_FAILED), now) == 0 && life.phase == LK_PHASE_LEAVING)
        now = next_send(life);
    EXPECT_EQ(life.phase, LK_PHASE_GONE);
    EXPECT_GE(now, 1010 * ms);
    EXPECT_LE(now, 1110 * ms);
}

} // namespace
