#include "core/single/release.h"

#include "core/client/errand.h"
#include "core/driver/driver.h"
#include "core/hold/listener.h"

/* Keeps in `gravest` the result that says most: a loss, else the first failure. */
static void merge_result(lk_future_t *gravest, lk_future_t *other)
{
    if (other->status != LK_OK && (gravest->status == LK_OK || other->status == LK_LOST)) {
        g_free(gravest->message);
        gravest->message = g_steal_pointer(&other->message);
        gravest->status = other->status;
    }
    g_clear_pointer(&other->message, g_free);
}

typedef struct release {
    lk_future_t future;
    lk_hold_t *hold;
} release_t;

static bool end_hold(lk_errand_t *errand)
{
    lk_drive_release(LK_CONTAINER(errand->future, release_t, future)->hold, errand->future);
    return true;
}

static lk_status_t release_one(lk_hold_t *hold)
{
    release_t release = {.future.client = lk_hold_client(hold), .hold = hold};
    lk_errand_run(&(lk_errand_t){.run = end_hold, .future = &release.future});
    return lk_future_take(&release.future);
}

lk_status_t lk_release_all(lk_hold_t *const *holds, size_t count, lk_time_t give_up_at)
{
    if (count == 1 && give_up_at == LK_NEVER)
        return release_one(holds[0]);
    g_autofree lk_future_t *futures = give_up_at > 0 ? g_new0(lk_future_t, count) : NULL;
    lk_client_t *locked = NULL;
    for (size_t i = 0; i < count; i++) {
        locked = lk_client_switch(locked, lk_hold_client(holds[i]));
        lk_future_t *future = futures != NULL ? &futures[i] : NULL;
        if (future != NULL)
            future->client = locked;
        lk_drive_release(holds[i], future);
        if (future != NULL && !future->resolved && give_up_at != LK_NEVER)
            lk_future_limit(future, give_up_at, future->status, future->limit_message);
    }
    lk_future_t gravest = {0};
    for (size_t i = count; futures != NULL && i-- > 0; locked = NULL) {
        lk_client_switch(locked, futures[i].client);
        lk_future_await(&futures[i]);
        merge_result(&gravest, &futures[i]);
    }
    lk_client_switch(locked, NULL);
    return lk_future_take(&gravest);
}

static lk_hold_t *const *members_of(lk_hold_t *const *hold)
{
    return (*hold)->member_count > 0 ? (*hold)->members : hold;
}

lk_status_t lk_release(lk_hold_t *hold)
{
    if (hold == NULL)
        return lk_fail(LK_INVALID, "the hold is NULL");
    const lk_status_t status = lk_release_all(members_of(&hold), lk_hold_size(hold), LK_NEVER);
    lk_listener_await(hold);
    lk_hold_unref(hold);
    return status;
}

typedef struct async_release {
    lk_hold_t *hold;
    lk_done_cb done;
    void *user_data;
    atomic_size_t pending;
    struct member_release {
        lk_future_t future;
        struct async_release *release;
    } members[];
} async_release_t;

static void on_member_released(lk_future_t *future)
{
    async_release_t *release = LK_CONTAINER(future, struct member_release, future)->release;
    if (atomic_fetch_sub(&release->pending, 1) != 1)
        return;
    lk_future_t *gravest = &release->members[0].future;
    for (size_t i = 1; i < lk_hold_size(release->hold); i++)
        merge_result(gravest, &release->members[i].future);
    lk_listener_await(release->hold);
    release->done(lk_future_take(gravest), NULL, release->user_data);
    lk_hold_unref(release->hold);
    g_free(release);
}

void lk_release_async(lk_hold_t *hold, lk_done_cb done, void *user_data)
{
    if (hold == NULL)
        return;
    const size_t count = lk_hold_size(hold);
    if (done == NULL) {
        lk_release_all(members_of(&hold), count, 0);
        lk_hold_unref(hold);
        return;
    }
    async_release_t *release = g_malloc(sizeof *release + count * sizeof(struct member_release));
    *release = (async_release_t){lk_hold_ref(hold), done, user_data, count};
    lk_client_t *locked = NULL;
    size_t i = 0;
    do {
        lk_hold_t *member = members_of(&hold)[i];
        locked = lk_client_switch(locked, lk_hold_client(member));
        /* In a forked child there may be no engine yet to run the callback. */
        if (locked->state != LK_CLIENT_CLOSED)
            lk_client_engine(locked, LK_CLIENT_DRAINING);
        release->members[i] =
            (struct member_release){{.client = locked, .then = on_member_released}, release};
        lk_drive_release(member, &release->members[i].future);
    } while (++i < count);
    lk_client_switch(locked, NULL);
    lk_hold_unref(hold);
}
