#include "locks.h"
#include "verbs.h"

static unsigned lanes_running;

static void on_released(lk_status_t status, lk_hold_t *hold, void *argument);

static void on_acquired(lk_status_t status, lk_hold_t *hold, void *argument)
{
    locks_t *locks = argument;
    must(status);
    lane_inside(locks->lane);
    lk_release_async(hold, on_released, locks);
}

static void ask(locks_t *locks)
{
    must(lk_acquire_async(locks_ask(locks), &locks->options, on_acquired));
}

static void on_released(lk_status_t status, lk_hold_t *hold, void *argument)
{
    locks_t *locks = argument;
    (void)hold;
    must(status);
    if (locks->lane->over)
        lanes_running--;
    else
        ask(locks);
}

void run_async(lk_client_t *client, const job_t *job)
{
    locks_t *all = locks_new(client, job);
    int64_t end_ns = job_await_go();
    lanes_running = job->lanes;
    for (unsigned i = 0; i < job->lanes; i++) {
        all[i].lane->end_ns = end_ns;
        ask(&all[i]);
    }
    while (lanes_running)
        pump(client);
    locks_report(all);
}
