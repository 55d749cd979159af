/* The terms of one acquire: the caller's options, checked, with its times fixed. */
#ifndef LK_CORE_LOCK_TERMS_H
#define LK_CORE_LOCK_TERMS_H

#include "core/lock/handle.h"

typedef struct lk_terms {
    lk_options_t options;
    lk_time_t began_at;
    lk_time_t wait_until;
    uint32_t thread; /* 0 for a hold object */
} lk_terms_t;

/* LK_INVALID, with the thread's error set, if the handle or an option is bad. */
lk_status_t lk_terms_init(lk_terms_t *terms, const lk_lock_t *lock, const lk_options_t *options);

/* Takes its own copy of the label and reference to the cancellation, until lk_terms_clear(). */
void lk_terms_keep(lk_terms_t *terms);
void lk_terms_clear(lk_terms_t *terms);

#endif
