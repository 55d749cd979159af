/* The lane that makes asynchronous calls over many names. A hold lasts from its callback until the
 * lane's next round. */
#include "lanes.h"

#include "harness/support.h"

#define ROUND_MS 4

/* The number of calls under way follows how soon they come back. A fixed number would bury the
 * servers of a slow machine, where every call would then time out and test nothing. */
#define SLOW_MS 60
#define FEWEST_CALLS 2
#define MOST_CALLS 256
#define GROWTH 0.25

typedef enum step {
    STEP_IDLE,
    STEP_CALLING,
    STEP_ANSWERED
} step_t;

typedef struct slot {
    _Atomic step_t step;
    note_t *note;
    lk_hold_t *hold;
} slot_t;

static void on_acquired(lk_status_t status, lk_hold_t *hold, void *user_data)
{
    slot_t *slot = user_data;
    journal_returned(slot->note, status, hold);
    if (hold)
        journal_check(slot->note, hold);
    slot->hold = hold;
    slot->step = STEP_ANSWERED;
}

static void on_released(G_GNUC_UNUSED lk_status_t status, G_GNUC_UNUSED lk_hold_t *hold, void *note)
{
    ((note_t *)note)->released = journal_now();
}

static void acquire(const lane_t *lane, slot_t *slot)
{
    lk_options_t options = LK_OPTIONS_INIT;
    options.wait_ms = lane_draw(lane, 0, 30);
    options.user_data = slot;
    const choice_t choice = locks_draw(lane->random, NAME_FLOODED, NAME_COUNT);
    slot->note = locks_begin(choice, ENTRY_ACQUIRE, &options);
    slot->step = STEP_CALLING;
    const lk_status_t status = lk_acquire_async(locks_handle(choice), &options, on_acquired);
    if (status != LK_OK)
        on_acquired(status, NULL, slot);
}

/* Returns by how much to change the number of calls. */
static double finish(slot_t *slot)
{
    note_t *note = slot->note;
    if (slot->hold) {
        journal_check(note, slot->hold);
        note->releasing = journal_now();
        lk_release_async(slot->hold, on_released, (void *)note);
    }
    slot->step = STEP_IDLE;
    return note->returned - note->began > (note->wait_ms + SLOW_MS) * MILLISECOND ? -1 : GROWTH;
}

void lane_flood(const lane_t *lane)
{
    g_autofree slot_t *slots = g_new0(slot_t, MOST_CALLS);
    double calls = FEWEST_CALLS;
    for (bool busy = true; busy;) {
        busy = !*lane->stopping;
        for (int i = 0; i < MOST_CALLS; i++) {
            if (slots[i].step == STEP_ANSWERED)
                calls += finish(&slots[i]);
            calls = CLAMP(calls, FEWEST_CALLS, MOST_CALLS);
            if (slots[i].step == STEP_IDLE && i < calls && !*lane->stopping)
                acquire(lane, &slots[i]);
            busy |= slots[i].step != STEP_IDLE;
        }
        test_sleep_ms(ROUND_MS);
    }
}
