/* What the files of the Redis store share.
 *
 * redis.c     takes operations, finds their shard, retries and completes them
 * shard.c     one primary: whether it is fit, and what has changed about it
 * lane.c      one connection: the batch in flight, and loading functions
 * acknowledge.c  writes that wait for replicas or witnesses
 * call.c      one FCALL: packing operations and acting on their answers
 * contact.c   evidence that a server has not restarted, and the pings that keep it fresh
 * releases.c  releases that a failover could still undo
 * channels.c  subscriptions
 */
#ifndef LK_STORE_REDIS_REDIS_PARTS_H
#define LK_STORE_REDIS_REDIS_PARTS_H

#include "store/redis/library.h"
#include "store/redis/op.h"
#include "store/redis/outage.h"
#include "topology/route.h"

typedef struct lk_redis {
    lk_store_t store;
    lk_store_setup_t setup;
    const lk_format_t *format;
    lk_link_options_t link_options;
    lk_route_t *route;
    lk_list_t shards;
    GPtrArray *libraries;     /* the first has no rule */
    uint64_t generation;      /* connections abandoned with a request on them */
    int64_t longest_grace_ms; /* of any client that a server has told of */

    lk_list_t unrouted; /* operations whose shard is not known yet */
    lk_list_t paused;
    lk_task_t routing;
    lk_error_t route_trouble;

    GHashTable *channels; /* by name */
    lk_list_t homeless_channels;
    lk_task_t subscribing;
    lk_timer_t resubscribe;
    unsigned denials; /* of a subscription, since one was last confirmed */

    GString *packed; /* scratch */
    GString *key;    /* scratch */
    GString *name;   /* scratch */
} lk_redis_t;

#define LK_BATCHES_IN_FLIGHT 16

typedef struct lk_lane {
    struct lk_shard *shard;
    lk_link_t *link;
    lk_task_t pump;
    lk_list_t urgent;
    lk_list_t routine;
    lk_list_t calls;          /* in flight */
    lk_list_t unacknowledged; /* operations that ran, in order */
    size_t in_flight;         /* commands */
    lk_time_t answered_at;
    lk_time_t batch_at;
    lk_time_t quickest; /* round trip of this connection, or LK_NEVER */
    bool congested;     /* the last took much longer, so more and smaller batches would not help */
    size_t arrivals;    /* since the last batch */
    lk_timer_t pacing;

    uint64_t commands_sent;
    uint64_t batches_sent;
    struct lk_batch {
        struct lk_lane *lane;
        uint64_t last_command;
        lk_command_t wait;
        unsigned acks_awaited;
    } batches[LK_BATCHES_IN_FLIGHT]; /* the latest, as a ring */

    lk_time_t write_sent_at; /* of the last call that wrote */
    lk_time_t write_answered_at;
    unsigned acks_lacking; /* the most that an unacknowledged operation is waiting for */
    bool short_of_replicas;
    lk_timer_t ask_again;

    lk_command_t load;
    const lk_library_t *missing; /* to be loaded before anything else */
    const lk_library_t *loading;
} lk_lane_t;

typedef struct lk_shard {
    lk_list_t hook;
    lk_redis_t *redis;
    lk_node_t *node;
    lk_lane_t main;
    lk_lane_t releases;   /* used while the main lane has replicas to wait for */
    lk_error_t trouble;   /* LK_OK while all is well */
    uint64_t connections; /* that the main lane has had */
    bool reported_down;
    bool redialling; /* it has hung up on a working server, which is no failure */

    lk_command_t survey;
    bool surveying;
    bool fit; /* this connection has passed a survey */
    lk_time_t survey_due;
    bool keeps_ttl;

    lk_list_t unreplicated; /* finished releases that a failover could undo, oldest first */

    lk_time_t followed_at; /* every replica has what this connection sent then */
    lk_time_t replied_at;  /* when the last reply to a call was read, or 0 if that call failed */
    int64_t grace_difference_ms; /* another client's `restart_grace_ms` less this one's */
    lk_outage_t outage;
    bool is_direct;    /* the server listens on the port that is dialled, so a refusal is its own */
    lk_time_t down_at; /* when the main link last failed */

    lk_list_t contacts;
    lk_timer_t ping;

    lk_link_t *subscriber;
    lk_list_t channels;
} lk_shard_t;

/* Within these files an operation is the packed one, and the interface's is `struct lk_op`. */
#define lk_op_t lk_redis_op_t

/* redis.c */
lk_op_t *lk_redis_pack(lk_redis_t *redis, const struct lk_op *op);
void lk_redis_start(lk_op_t *op);
lk_locus_t lk_redis_locate(lk_redis_t *redis, const lk_subject_t *subject); /* in `redis->key` */
const lk_library_t *lk_redis_library(lk_redis_t *redis, const lk_type_spec_t *kind);
void lk_redis_route(lk_op_t *op);
void lk_redis_route_all(lk_list_t *ops);
void lk_redis_pause(lk_op_t *op, int64_t wait_ms, const lk_error_t *why);
void lk_redis_answer(lk_op_t *op, const lk_answer_t *answer);
void lk_redis_fail(lk_op_t *op, const lk_error_t *error);
void lk_redis_discard(lk_op_t *op);
void lk_redis_discard_all(lk_list_t *ops);

/* Acts on an error reply that was a matter of routing, and returns whether it was. */
bool lk_redis_redirect(lk_shard_t *shard, lk_op_t *op, const char *text);

/* shard.c */
lk_shard_t *lk_shard_of(lk_redis_t *redis, lk_node_t *node);
void lk_shard_free(lk_shard_t *shard);
void lk_shard_survey_if_due(lk_shard_t *shard, lk_time_t now);
void lk_shard_link_up(lk_lane_t *lane);
void lk_shard_link_down(lk_lane_t *lane, const lk_error_t *error);
void lk_shard_route_changed(lk_shard_t *shard);

/* releases.c */
void lk_releases_keep(lk_shard_t *shard, lk_op_t *op, lk_time_t now);
void lk_releases_forget(lk_shard_t *shard, lk_time_t replicated_before);
void lk_releases_resend(lk_shard_t *shard);

/* lane.c */
void lk_lane_init(lk_lane_t *lane, lk_shard_t *shard);
void lk_lane_clear(lk_lane_t *lane);
void lk_lane_enqueue(lk_lane_t *lane, lk_op_t *op);
void lk_lane_take_queued(lk_lane_t *lane, lk_list_t *ops);
void lk_lane_send(lk_lane_t *lane, lk_command_t *command, size_t argc, const char *const *argv,
                  const size_t *lengths);
void lk_lane_command_done(lk_lane_t *lane);

void lk_lane_note_answer(lk_lane_t *lane, lk_time_t sent_at);

/* Goes on with what was waiting for the route's witnesses. */
void lk_lane_witnessed(lk_lane_t *lane);

/* acknowledge.c */

/* Completes an operation that has written, once the write counts. */
void lk_lane_acknowledge(lk_lane_t *lane, lk_op_t *op, const lk_answer_t *answer);

/* Ends the batch with a WAIT, if there is a replica to wait for. */
void lk_lane_await_replicas(lk_lane_t *lane, struct lk_batch *batch);
void lk_lane_complete_writes(lk_lane_t *lane);
void lk_lane_write_again(lk_lane_t *lane);
void lk_lane_ask_again(lk_timer_t *timer);
void lk_lane_explain_unacknowledged(const lk_op_t *op, lk_error_t *error);

/* call.c */

/* Sends up to `most` operations from the front of `queue` and returns how many it took. Sets
 * `*writes` if replicas will have to acknowledge one. */
size_t lk_call_send(lk_lane_t *lane, lk_list_t *queue, size_t most, bool *writes);
void lk_call_discard_all(lk_lane_t *lane);

/* contact.c */
/* Takes a reply to a call that was sent at `sent_at`. */
lk_contact_t *lk_contact_confirm(lk_shard_t *shard, const lk_library_t *library, uint64_t stamp,
                                 lk_time_t sent_at);
uint64_t lk_contact_stamp(lk_shard_t *shard, const lk_library_t *library); /* 0 if there is none */
void lk_contacts_confirm(lk_shard_t *shard); /* as far as replicas or witnesses have shown */
void lk_contacts_unreachable(lk_shard_t *shard);
bool lk_contacts_in_use(const lk_shard_t *shard);
void lk_contacts_replace(lk_shard_t *shard);
void lk_contacts_clear(lk_shard_t *shard);
void lk_contacts_ping(lk_timer_t *timer);

/* channels.c */
void lk_channels_init(lk_redis_t *redis);
void lk_channels_clear(lk_redis_t *redis);
bool lk_channels_watch(lk_store_t *store, lk_subscription_t *watcher, const lk_subject_t *subject,
                       lk_time_t known_at);
void lk_channels_unwatch(lk_store_t *store, lk_subscription_t *watcher);
void lk_channels_route_changed(lk_redis_t *redis);
void lk_channels_probe(lk_shard_t *shard);

#endif
