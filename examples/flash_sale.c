/* A flash sale: the threads of several processes sell 100 items, first without a lock and then with
 * one.
 *
 *     flash_sale redis://127.0.0.1:6379
 *     flash_sale latchkey.conf
 *
 * Shared memory stands in for the shop's database. */
#include "example.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    PRODUCTS = 4,
    ITEMS = 100,
    PROCESSES = 4,
    THREADS = 4,
    ORDERS = 200, /* for each thread */
    STRIPES = 64,
    WAIT_MS = 10000
};

typedef struct shop {
    atomic_int stock[PRODUCTS];
    atomic_int sold;
} shop_t;

static shop_t *shop;

/* Reads, takes the payment, and writes: wrong if anyone else does the same meanwhile. */
static void sell(int product)
{
    int left = shop->stock[product];
    if (left > 0) {
        usleep(500);
        shop->stock[product] = left - 1;
        shop->sold++;
    }
}

/* A striped lock lets different products sell at once, with a bounded number of locks. */
static void sell_under_lock(lk_client_t *client, int product)
{
    char key[32];
    snprintf(key, sizeof key, "product-%d", product);
    lk_lock_t *lock = checked(lk_striped_new(client, "flash-sale", STRIPES, key));
    check(lk_trylock(lock, WAIT_MS));
    sell(product);
    check(lk_unlock(lock));
    lk_lock_free(lock);
}

static void *take_orders(void *client)
{
    for (int order = 0; order < ORDERS; order++) {
        if (client)
            sell_under_lock(client, order % PRODUCTS);
        else
            sell(order % PRODUCTS);
    }
    return NULL;
}

/* One client serves all the threads of a process. */
static void run_process(const char *redis)
{
    lk_client_t *client = redis ? connect_to(redis) : NULL;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        require(pthread_create(&threads[i], NULL, take_orders, client) == 0, "thread", "refused");
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    if (client)
        lk_close(client);
}

/* With `redis` NULL, nobody locks. */
static void run_sale(const char *title, const char *redis)
{
    for (int product = 0; product < PRODUCTS; product++)
        shop->stock[product] = ITEMS / PRODUCTS;
    shop->sold = 0;

    const int64_t start_ms = now_ms();
    for (int i = 0; i < PROCESSES; i++) {
        pid_t pid = fork();
        require(pid >= 0, "process", "refused");
        if (pid == 0) {
            run_process(redis);
            _Exit(EXIT_SUCCESS);
        }
    }
    for (int status; wait(&status) > 0;)
        require(status == 0, title, "a process failed");
    printf("%-17s sold %4d of %d items, %7.0f orders a second\n", title, shop->sold, ITEMS,
           PROCESSES * THREADS * ORDERS * 1000.0 / (double)(now_ms() - start_ms));
    fflush(stdout);
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage", "flash_sale URL|CONFIG_FILE");
    lk_close(connect_to(argv[1])); /* a bad address is reported once, before the sale */

    shop = mmap(NULL, sizeof *shop, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shop != MAP_FAILED, "shared memory", "refused");

    run_sale("Without the lock:", NULL);
    run_sale("With the lock:", argv[1]);
    return shop->sold == ITEMS ? EXIT_SUCCESS : EXIT_FAILURE;
}
