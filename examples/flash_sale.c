/* A flash sale: the threads of several processes sell 100 items, first without a lock and then with
 * one.
 *
 *     flash_sale redis://127.0.0.1:6379
 *     flash_sale latchkey.conf
 *
 * Shared memory stands in for the shop's database. */
#include <latchkey/latchkey.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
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

static void require(bool done, const char *what, const char *why)
{
    if (!done) {
        fprintf(stderr, "flash_sale: %s: %s\n", what, why);
        _Exit(EXIT_FAILURE);
    }
}

static void check(lk_status_t status)
{
    require(status == LK_OK, lk_status_name(status), lk_last_error());
}

static lk_client_t *connect_to(const char *url_or_file)
{
    lk_config_t *config = lk_config_new();
    check(strstr(url_or_file, "://") ? lk_config_set(config, "url", url_or_file)
                                     : lk_config_load(config, url_or_file));
    lk_client_t *client;
    check(lk_connect_config(config, &client));
    lk_config_free(config);
    return client;
}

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
    lk_lock_t *lock = lk_striped_new(client, "flash-sale", STRIPES, key);
    require(lock != NULL, key, lk_last_error());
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

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* With `redis` NULL, nobody locks. */
static void run_sale(const char *title, const char *redis)
{
    for (int product = 0; product < PRODUCTS; product++)
        shop->stock[product] = ITEMS / PRODUCTS;
    shop->sold = 0;

    double start = seconds();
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
           PROCESSES * THREADS * ORDERS / (seconds() - start));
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
