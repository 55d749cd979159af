/* A box office with a fair lock: customers queue before it opens and are served strictly in order
 * of arrival. Each waits under a label, by which lk_inspect() and `latchkey show` name it.
 *
 *     ticket_queue redis://127.0.0.1:6379
 */
#include "example.h"

#include <pthread.h>
#include <unistd.h>

enum {
    CUSTOMERS = 5,
    SEATS = 3
};

static lk_lock_t *window;
static atomic_int sold;

static void *buy(void *name)
{
    lk_options_t options = LK_OPTIONS_INIT;
    options.label = name;
    check(lk_lock_with(window, &options));
    if (sold < SEATS)
        printf("%s: seat %d\n", options.label, ++sold);
    else
        printf("%s: sold out\n", options.label);
    check(lk_unlock(window));
    return NULL;
}

static bool count_waiter(const lk_claim_info_t *claim, void *count)
{
    *(int *)count += !claim->granted;
    return true;
}

static int queue_length(lk_client_t *client)
{
    int count = 0;
    check(lk_inspect(client, "box-office", count_waiter, &count));
    return count;
}

static bool print_claim(const lk_claim_info_t *claim, void *unused)
{
    (void)unused;
    printf("%s: %s\n", claim->label, claim->granted ? "at the window" : "waiting");
    return true;
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage", "ticket_queue URL|CONFIG_FILE");
    lk_client_t *client = connect_to(argv[1]);
    window = checked(lk_fair_new(client, "box-office"));
    lk_options_t closed = LK_OPTIONS_INIT;
    closed.label = "cashier";
    check(lk_lock_with(window, &closed));

    pthread_t customers[CUSTOMERS];
    char names[CUSTOMERS][32];
    for (int i = 0; i < CUSTOMERS; i++) {
        snprintf(names[i], sizeof names[i], "customer %d", i + 1);
        require(pthread_create(&customers[i], NULL, buy, names[i]) == 0, "thread", "refused");
        while (queue_length(client) <= i) /* the order is that of arrival at Redis */
            usleep(1000);
    }
    check(lk_inspect(client, "box-office", print_claim, NULL));

    puts("The box office opens");
    check(lk_unlock(window));
    for (int i = 0; i < CUSTOMERS; i++)
        pthread_join(customers[i], NULL);

    lk_lock_free(window);
    lk_close(client);
    return EXIT_SUCCESS;
}
