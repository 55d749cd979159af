/* A lock handle: immutable and counted, so that holds and waits can outlive the user's reference.
 */
#ifndef LK_CORE_LOCK_HANDLE_H
#define LK_CORE_LOCK_HANDLE_H

#include "core/lock/type.h"

/* The members of a multi-lock. */
typedef struct lk_multi {
    size_t count;
    struct lk_multi_member {
        lk_lock_t *lock;
        size_t listed_at; /* its index for lk_hold_member() */
    } members[];          /* in the order that every process takes them in */
} lk_multi_t;

struct lk_handle {
    atomic_uint references;
    guint name_hash;
    const lk_type_t *type;
    lk_multi_t *multi; /* NULL unless it is a multi-lock, whose name is a digest of its members */
    lk_subject_t subject;
    char text[];
};

static inline lk_client_t *lk_lock_client(const lk_lock_t *lock)
{
    return lock->type->client;
}

/* NULL, with the thread's error set, on a bad name or argument. A NULL type just gives NULL. */
lk_lock_t *lk_lock_new(const lk_type_t *type, const char *name, uint8_t mode, const char *arg,
                       uint32_t capacity);
lk_lock_t *lk_lock_ref(lk_lock_t *lock);

/* LK_INVALID, with the thread's error set, unless it is a lock's name. */
lk_status_t lk_check_name(const char *name);

/* LK_INVALID, with the thread's error set, if it is NULL. */
lk_status_t lk_check_handle(const void *handle);

/* Whether they are on one name of one client. */
bool lk_lock_same_name(const lk_lock_t *a, const lk_lock_t *b);

/* Of two handles on one name: whether they are one lock, and whether holding `a` serves for `b`. */
bool lk_lock_same_claim(const lk_lock_t *a, const lk_lock_t *b);
bool lk_lock_covers(const lk_lock_t *a, const lk_lock_t *b);

#endif
