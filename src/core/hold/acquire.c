/* Acquiring hold objects. */
#include "core/multi/group.h"

lk_status_t lk_acquire(lk_lock_t *lock, const lk_options_t *options, lk_hold_t **out)
{
    if (out == NULL)
        return lk_fail(LK_INVALID, "out is NULL");
    *out = NULL;
    lk_terms_t terms;
    lk_status_t status = lk_terms_init(&terms, lock, options);
    if (status != LK_OK)
        return status;
    if (lock->group == NULL) {
        lk_request_t request;
        lk_request_init(&request, lock, &terms);
        status = lk_request_run(&request);
        *out = request.hold;
        return status;
    }
    lk_hold_t *whole = lk_hold_new_whole(lock, &terms.options);
    status = lk_group_acquire(whole, &terms, NULL);
    if (status == LK_OK)
        *out = whole;
    else
        lk_hold_unref(whole);
    return status;
}

lk_status_t lk_acquire_async(lk_lock_t *lock, const lk_options_t *options, lk_done_cb done)
{
    lk_terms_t terms;
    if (done == NULL)
        return lk_fail(LK_INVALID, "the callback is NULL");
    if (lk_terms_init(&terms, lock, options) != LK_OK)
        return LK_INVALID;
    return lock->group != NULL ? lk_group_acquire_async(lock, &terms, done)
                               : lk_request_run_async(lock, &terms, LK_REQUEST_LOCK, done);
}
