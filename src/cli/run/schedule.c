#include "cli/run/schedule.h"

#include "cli/command.h"

enum {
    LONGEST_TICK_MS = 100,
    PAUSE_LEAD_MS = 100, /* time to stop every process before doubt begins */
    LEADS_PER_SPAN = 6   /* so a confirmation is overdue by half a span before anything is done */
};

cli_schedule_t cli_schedule_new(cli_policy_t policy)
{
    return (cli_schedule_t){.policy = policy, .deadlines = {CLI_NEVER, CLI_NEVER, CLI_NEVER}};
}

static void move(cli_horizon_t *horizon, int64_t now, int64_t left_ms)
{
    if (left_ms > 0 && now + left_ms > horizon->until + CLI_ROUNDING_MS)
        horizon->span_ms = left_ms;
    horizon->until = now + left_ms;
}

static int64_t shortly_before(const cli_horizon_t *horizon, int64_t lead_ms)
{
    return horizon->until - MIN(lead_ms, horizon->span_ms / LEADS_PER_SPAN);
}

static cli_deadlines_t plan(const cli_schedule_t *schedule, int64_t now)
{
    const cli_policy_t *policy = &schedule->policy;
    const cli_horizon_t *valid = &schedule->valid, *certain = &schedule->certain;
    cli_deadlines_t due = {CLI_NEVER, shortly_before(valid, policy->kill_after_ms), valid->until};
    const bool doubt_comes_first = certain->until + CLI_ROUNDING_MS < valid->until;
    /* Doubt may end just before the lease is renewed. TERM would then end a healthy job. */
    const bool stays_paused = now >= schedule->deadlines.pause_at && now >= due.term_at;
    if (policy->on_doubt == CLI_PAUSE && (doubt_comes_first || stays_paused)) {
        due.pause_at = stays_paused ? now : shortly_before(certain, PAUSE_LEAD_MS);
        due.term_at = CLI_NEVER;
    } else if (policy->on_doubt == CLI_KILL) {
        due.term_at = MIN(due.term_at, certain->until);
        due.kill_at = MIN(due.kill_at, due.term_at + policy->kill_after_ms);
    }
    return due;
}

void cli_schedule_end(cli_schedule_t *schedule)
{
    cli_deadlines_t *due = &schedule->deadlines;
    const int64_t now = cli_now_ms();
    schedule->ending = true;
    due->pause_at = now >= due->pause_at ? due->pause_at : CLI_NEVER;
    due->term_at = MIN(due->term_at, now);
    due->kill_at = MIN(due->kill_at, due->term_at + schedule->policy.kill_after_ms);
}

lk_status_t cli_schedule_update(cli_schedule_t *schedule, const lk_hold_t *hold)
{
    /* The clock is read first, so a stall between the readings only makes a deadline earlier. */
    const int64_t now = cli_now_ms();
    const int64_t certain_ms = lk_hold_certain_ms(hold);
    const int64_t remaining_ms = lk_hold_remaining_ms(hold);
    const lk_status_t status = lk_hold_check(hold);
    if (schedule->ending)
        return status;
    if (status != LK_LOST) {
        move(&schedule->valid, now, remaining_ms);
        move(&schedule->certain, now, certain_ms);
        schedule->deadlines = plan(schedule, now);
    }
    if (status == LK_LOST || now >= schedule->deadlines.term_at)
        cli_schedule_end(schedule);
    return status;
}

int cli_schedule_tick_ms(const cli_schedule_t *schedule)
{
    return (int)CLAMP(schedule->certain.span_ms / (2 * LEADS_PER_SPAN), 1, LONGEST_TICK_MS);
}
