/* A job that runs once a period, however many hosts run its scheduler. Whoever gets the lock does
 * the job, and then leaves the lock in Redis for the rest of the period. That outlasts the
 * process, so a restart does not run the job early. If a host dies during the job, another runs it
 * when the lease ends.
 *
 *     scheduler redis://127.0.0.1:6379 5000 &
 *     scheduler redis://127.0.0.1:6379 5000
 */
#include "example.h"

#include <inttypes.h>
#include <unistd.h>

static void run_job(int64_t started_ms)
{
    printf("Report started at %" PRId64 " ms, by process %d\n", started_ms, (int)getpid());
    fflush(stdout);
}

int main(int argc, char **argv)
{
    require(argc == 3, "usage", "scheduler URL|CONFIG_FILE PERIOD_MS");
    const int64_t period_ms = number(argv[2], 1, INT32_MAX);
    lk_client_t *client = connect_to(argv[1]);
    lk_lock_t *lock = checked(lk_mutex_new(client, "report"));
    catch_stop_signals();

    lk_options_t options = LK_OPTIONS_INIT;
    options.cancel = stop.cancel;
    lk_hold_t *hold;
    lk_status_t status;
    while ((status = lk_acquire(lock, &options, &hold)) == LK_OK) {
        const int64_t started_ms = now_ms();
        run_job(started_ms);
        const int64_t rest_ms = started_ms + period_ms - now_ms();
        status = rest_ms > 0 ? lk_detach(hold, rest_ms, NULL) : lk_release(hold);
        if (status == LK_UNSUPPORTED) /* as on a quorum; the hold is then still ours */
            break;
        if (status != LK_OK)
            warnx("the next report may be off schedule: %s", lk_last_error());
    }
    if (status != LK_CANCELLED)
        warnx("%s", lk_last_error());
    if (hold != NULL)
        check(lk_release(hold));

    lk_lock_free(lock);
    lk_close(client);
    return status == LK_CANCELLED ? EXIT_SUCCESS : EXIT_FAILURE;
}
