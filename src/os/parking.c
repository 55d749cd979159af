/* Each thread has one bit of one futex word. The words are static, so they outlive any sleeper, and
 * threads that come to share a bit only wake each other in vain. */
#include "os/parking.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    WORDS = 64,
    BITS = 32
};

static atomic_uint words[WORDS];

void lk_parking_prepare(lk_parking_t *parking)
{
    static atomic_uint threads;
    static _Thread_local uint32_t number;
    if (number == 0)
        number = ++threads;
    parking->space = number % (WORDS * BITS);
}

void lk_park(lk_parking_t *parking)
{
    atomic_uint *word = &words[parking->space / BITS];
    for (unsigned seen = *word; !__atomic_load_n(&parking->released, __ATOMIC_SEQ_CST);
         seen = *word)
        syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, seen, NULL, NULL,
                1U << parking->space % BITS);
}

void lk_unpark_all(lk_parking_t *chain)
{
    uint32_t bits[WORDS];
    uint64_t used = 0;
    while (chain != NULL) {
        lk_parking_t *parking = chain;
        const uint32_t word = parking->space / BITS;
        bits[word] = ((used >> word & 1) != 0 ? bits[word] : 0) | 1U << parking->space % BITS;
        used |= UINT64_C(1) << word;
        chain = parking->next;
        __atomic_store_n(&parking->released, 1, __ATOMIC_SEQ_CST);
    }
    for (; used != 0; used &= used - 1) {
        const int word = __builtin_ctzll(used);
        words[word]++;
        syscall(SYS_futex, &words[word], FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL,
                bits[word]);
    }
}
