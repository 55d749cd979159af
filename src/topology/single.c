/* One address, which may come to lead to another server: by DNS, a floating address or a proxy.
 *
 * Nobody can be asked who the primary is, so the address itself is the second opinion. While
 * replicas are missing, the route keeps dialling it anew. It gives them up once that has led to the
 * same primary for a third of a lease, which leaves a holder time to renew. */
#include "topology/probe.h"
#include "topology/strategy.h"

#include <string.h>

#define LONGEST_INTERVAL LK_SECOND

/* Unless asked, a healthy replica acknowledges only once a second. */
#define REPLICA_SILENCE (1500 * LK_MILLISECOND)

typedef struct single {
    lk_route_t *route;
    lk_server_t *server;
    bool has_served;
    int64_t syncs;                   /* at the last survey */
    char superseded[LK_RUN_ID_SIZE]; /* a server that the address no longer leads to */

    lk_probe_script_t script;
    lk_probe_t probe;
    lk_timer_t timer;
    lk_time_t dialled_at;
    lk_replication_t dialled; /* what the probe found */

    /* The vigil for missing replicas. */
    lk_time_t since; /* 0 until its first probe has answered */
    int64_t mark;    /* the primary's offset then */
    unsigned online; /* replicas at the last probe */
    char run_id[LK_RUN_ID_SIZE];
    bool presumed;         /* the missing replica is only inferred from the primary's history */
    lk_time_t deserted_at; /* by the primary's own record, or 0 */
} single_t;

static void start_vigil(single_t *single)
{
    if (single->server->fixed || single->server->node.acks == 0 || single->probe.busy ||
        lk_timer_is_running(&single->timer))
        return;
    single->since = 0;
    single->deserted_at = 0;
    lk_route_refresh(single->route);
}

static void dial(lk_timer_t *timer)
{
    single_t *single = LK_CONTAINER(timer, single_t, timer);
    if (!single->probe.busy)
        single->dialled_at = lk_now();
    lk_probe_start(&single->probe);
}

static void discover(lk_route_t *route)
{
    single_t *single = route->state;
    dial(&single->timer);
}

static lk_status_t take_info(lk_probe_t *probe, size_t question, const redisReply *reply,
                             lk_error_t *error)
{
    if (reply->type != REDIS_REPLY_STRING)
        return lk_probe_refused(probe, question, reply, error);
    lk_replication_parse(reply->str, &LK_CONTAINER(probe, single_t, probe)->dialled);
    return LK_OK;
}

/* Returns when to look again, or LK_NEVER if the vigil is over. */
static lk_time_t weigh(single_t *single, lk_time_t now)
{
    lk_server_t *server = single->server;
    const lk_replication_t *dialled = &single->dialled;
    /* One that was merely slow may have left only now, to be promoted. */
    const bool one_left = dialled->online < single->online;
    single->online = dialled->online;
    if (single->since == 0 || one_left || strcmp(single->run_id, dialled->run_id) != 0) {
        single->since = now;
        single->mark = dialled->offset;
        g_strlcpy(single->run_id, dialled->run_id, sizeof single->run_id);
    }
    const unsigned keeping_up = lk_replicas_at(dialled, single->mark);
    const lk_time_t patience = single->route->settings->watchdog_ms * LK_MILLISECOND / 3;
    if (dialled->deserted && single->deserted_at != 0)
        single->since = MIN(single->since, single->deserted_at);
    /* An answer that is read late says nothing of where the address has led since. */
    const lk_time_t waited = single->dialled_at - single->since;
    const bool false_alarm = single->presumed && !dialled->deserted && dialled->online == 0;
    single->presumed = false;
    single->deserted_at = 0;
    if (waited >= patience || false_alarm) {
        server->seen = *dialled;
        const unsigned left = waited >= REPLICA_SILENCE ? keeping_up : dialled->online;
        if (lk_acks_lower(server, lk_majority_acks(left)))
            lk_route_announce(single->route);
    }
    if (lk_majority_acks(keeping_up) >= server->node.acks)
        return LK_NEVER;
    const lk_time_t next = now + MIN(patience / 2, LONGEST_INTERVAL);
    return waited < patience ? MIN(next, single->since + patience) : next;
}

static void on_dialled(lk_probe_t *probe, const lk_error_t *error)
{
    single_t *single = LK_CONTAINER(probe, single_t, probe);
    if (error != NULL)
        return;
    if (strcmp(single->dialled.run_id, single->server->seen.run_id) != 0)
        g_strlcpy(single->superseded, single->server->seen.run_id, sizeof single->superseded);
    else if (!single->dialled.replica)
        lk_timer_start(probe->loop, &single->timer, weigh(single, lk_now()));
}

static lk_status_t survey(lk_route_t *route, lk_server_t *server, const lk_replication_t *seen,
                          lk_error_t *error)
{
    single_t *single = route->state;
    char address[LK_ADDRESS_TEXT_SIZE];
    lk_address_text(&server->node.address, address);
    if (seen->replica && !single->has_served)
        return lk_error_set(error, LK_INVALID,
                            "%s is a replica: name its primary in the URL, or its sentinels",
                            address);
    if (single->superseded[0] != '\0' && strcmp(single->superseded, seen->run_id) == 0) {
        single->superseded[0] = '\0';
        return lk_error_set(error, LK_UNAVAILABLE, "%s leads to another server now", address);
    }
    if (seen->replica)
        return lk_error_set(error, LK_UNAVAILABLE, "%s is a replica now", address);

    /* For all that a newcomer knows, the replica left a moment ago to be promoted. So may one that
     * came and went since the last survey. */
    if (seen->deserted && (!single->has_served || seen->syncs != single->syncs))
        single->presumed = lk_acks_raise(server, 1);
    single->syncs = seen->syncs;
    single->has_served = true;
    if (lk_acks_survey(server, seen))
        lk_route_announce(route);
    if (lk_majority_acks(seen->online) < server->node.acks)
        start_vigil(single);
    return LK_OK;
}

void lk_route_deserted(lk_route_t *route, int64_t for_ms)
{
    single_t *single = route->state;
    if (route->strategy != &lk_single_strategy || for_ms <= 0)
        return;
    const lk_time_t now = lk_now();
    single->deserted_at = MAX(now - MIN(for_ms, route->settings->watchdog_ms) * LK_MILLISECOND, 1);
    if (lk_timer_is_running(&single->timer))
        lk_timer_start(route->loop, &single->timer, now);
}

static void suspect(lk_route_t *route)
{
    start_vigil(route->state);
}

static lk_node_t *locate(lk_route_t *route, const char *key, size_t length)
{
    (void)key;
    (void)length;
    return &((single_t *)route->state)->server->node;
}

static void open_single(lk_route_t *route)
{
    const lk_address_t *address = &route->settings->addresses[0];
    single_t *single = g_new(single_t, 1);
    *single = (single_t){
        .route = route,
        .server = lk_route_server(route, address),
        .script = {.questions = {{"INFO", "server", "replication", "commandstats"}},
                   .options = &route->link_options,
                   .answer = take_info,
                   .done = on_dialled},
        .probe = {.loop = route->loop, .script = &single->script, .address = *address},
        .timer.fire = dial,
    };
    route->state = single;
    lk_route_appoint(route, single->server, 0);
}

static void close_single(lk_route_t *route)
{
    single_t *single = route->state;
    lk_probe_stop(&single->probe);
    lk_timer_stop(route->loop, &single->timer);
    g_free(single);
}

const lk_strategy_t lk_single_strategy = {
    .open = open_single,
    .close = close_single,
    .locate = locate,
    .discover = discover,
    .suspect = suspect,
    .survey = survey,
};
