/* A cache under a read/write lock. The reader that finds it stale refreshes it as a writer and then
 * downgrades, so other readers join it at once and nobody can invalidate what it is about to use.
 *
 *     cache redis://127.0.0.1:6379
 *
 * Threads stand in for hosts, and memory for the cache that they share. */
#include "example.h"

#include <pthread.h>
#include <unistd.h>

enum {
    READERS = 6,
    READS = 30, /* for each reader */
    INVALIDATIONS = 20
};

static lk_lock_t *read_lock, *write_lock;
static atomic_bool fresh;
static atomic_int reads, stale_reads, refreshes;

/* Returns holding the read lock on a fresh cache. */
static void lock_fresh(void)
{
    check(lk_lock(read_lock));
    if (fresh)
        return;
    /* A reader cannot upgrade: two that tried would wait for each other. */
    check(lk_unlock(read_lock));
    check(lk_lock(write_lock));
    if (!fresh) { /* another may have been quicker */
        usleep(1000);
        refreshes++;
        fresh = true;
    }
    /* The downgrade. */
    check(lk_lock(read_lock));
    check(lk_unlock(write_lock));
}

static void *read_often(void *unused)
{
    for (int i = 0; i < READS; i++) {
        lock_fresh();
        reads++;
        stale_reads += !fresh;
        check(lk_unlock(read_lock));
    }
    return unused;
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage", "cache URL|CONFIG_FILE");
    lk_client_t *client = connect_to(argv[1]);
    read_lock = checked(lk_read_new(client, "prices"));
    write_lock = checked(lk_write_new(client, "prices"));

    pthread_t readers[READERS];
    for (int i = 0; i < READERS; i++)
        require(pthread_create(&readers[i], NULL, read_often, NULL) == 0, "thread", "refused");
    for (int i = 0; i < INVALIDATIONS; i++) {
        check(lk_lock(write_lock)); /* readers that come later queue behind it */
        fresh = false;
        check(lk_unlock(write_lock));
    }
    for (int i = 0; i < READERS; i++)
        pthread_join(readers[i], NULL);
    printf("%d reads, %d stale; %d invalidations, %d refreshes\n", reads, stale_reads,
           INVALIDATIONS, refreshes);

    lk_lock_free(read_lock);
    lk_lock_free(write_lock);
    lk_close(client);
    return stale_reads == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
