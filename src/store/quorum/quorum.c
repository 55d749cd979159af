#include "store/quorum/quorum.h"

#include "store/quorum/quorum_parts.h"

#define LONGEST_PATIENCE (250 * LK_MILLISECOND)

static void take_inbox(lk_task_t *task)
{
    lk_quorum_t *quorum = LK_CONTAINER(task, lk_quorum_t, intake);
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&quorum->inbox)) != NULL;) {
        lk_op_t *op = LK_CONTAINER(hook, lk_op_t, hook);
        if (op->done == NULL && op->kind != LK_OP_RELEASE)
            lk_op_free(op);
        else if (op->kind == LK_OP_ACQUIRE || op->kind == LK_OP_RENEW || op->kind == LK_OP_RELEASE)
            lk_quorum_claim_take(quorum, op);
        else
            lk_quorum_admin_take(quorum, op);
    }
}

static void submit(lk_store_t *store, lk_op_t *op)
{
    lk_quorum_t *quorum = LK_CONTAINER(store, lk_quorum_t, store);
    if (op->deadline == 0)
        op->deadline = lk_after_ms(lk_now(), quorum->setup.settings->timeout_ms);
    lk_list_append(&quorum->inbox, &op->hook);
    lk_loop_defer(quorum->setup.loop, &quorum->intake);
}

static lk_status_t admits(const lk_store_t *store, const lk_kind_t *kind, lk_error_t *error)
{
    (void)store;
    if (lk_kind_is_mutex(kind))
        return LK_OK;
    return lk_error_set(error, LK_UNSUPPORTED,
                        "a quorum keeps only the mutex; locks of type \"%s\" need a server, "
                        "Sentinel or Cluster",
                        kind->name);
}

static bool is_tidying(const lk_store_t *store)
{
    const lk_quorum_t *quorum = LK_CONTAINER(store, const lk_quorum_t, store);
    const lk_time_t now = lk_now();
    for (size_t i = 0; i < quorum->size; i++) {
        const lk_member_t *member = &quorum->members[i];
        if (member->releases > 0 && member->absent_until != LK_NEVER &&
            now < member->released_at + quorum->patience)
            return true;
    }
    return !lk_list_is_empty(&quorum->inbox);
}

static const lk_address_t *address_of(lk_store_t *store, size_t shard)
{
    const lk_quorum_t *quorum = LK_CONTAINER(store, lk_quorum_t, store);
    return shard < quorum->size ? quorum->members[shard].settings.addresses : NULL;
}

static void free_store(lk_store_t *store)
{
    lk_quorum_t *quorum = LK_CONTAINER(store, lk_quorum_t, store);
    for (size_t i = 0; i < quorum->size; i++)
        quorum->members[i].store->methods->free(quorum->members[i].store);
    g_hash_table_destroy(quorum->claims);
    LK_LIST_EACH (hook, &quorum->polls)
        lk_poll_free(LK_CONTAINER(hook, lk_poll_t, hook));
    LK_LIST_EACH (hook, &quorum->inbox)
        lk_op_free(LK_CONTAINER(hook, lk_op_t, hook));
    lk_list_remove(&quorum->intake.hook);
    lk_majorities_clear(quorum);
    lk_contact_unref(quorum->nowhere);
    g_free(quorum->members);
    g_free(quorum);
}

static lk_status_t check_settings(const lk_settings_t *settings, lk_error_t *error)
{
    if (settings->format == LK_FORMAT_REDISSON)
        return lk_error_set(error, LK_UNSUPPORTED,
                            "a quorum has no format=redisson; use format=native or format=plain");
    if (settings->replica_acks > 0)
        return lk_error_set(error, LK_UNSUPPORTED,
                            "a quorum waits for no replicas; leave replica_acks out");
    return LK_OK;
}

lk_store_t *lk_quorum_store_new(const lk_store_setup_t *setup, const lk_format_t *format,
                                lk_error_t *error)
{
    static const lk_store_class_t methods = {
        .submit = submit,
        .admits = admits,
        .is_tidying = is_tidying,
        .free = free_store,
        .address = address_of,
    };
    const lk_settings_t *settings = setup->settings;
    if (check_settings(settings, error) != LK_OK)
        return NULL;

    lk_quorum_t *quorum = g_new(lk_quorum_t, 1);
    *quorum = (lk_quorum_t){
        .setup = *setup,
        .members = g_new(lk_member_t, settings->address_count),
        .size = settings->address_count,
        .needed = settings->address_count / 2 + 1,
        .patience = MIN(settings->timeout_ms * LK_MILLISECOND / 4, LONGEST_PATIENCE),
        .intake.run = take_inbox,
        .claims = lk_quorum_claims_new(),
        .upkeep.fire = lk_majorities_tend,
        .nowhere = lk_contact_ref(g_new0(lk_contact_t, 1)),
    };
    lk_list_init(&quorum->inbox);
    lk_list_init(&quorum->polls);
    lk_list_init(&quorum->majorities);
    for (size_t i = 0; i < quorum->size; i++)
        lk_member_init(quorum, i, format);

    quorum->store = *quorum->members[0].store;
    quorum->store.methods = &methods;
    quorum->store.capabilities = (format->capabilities & LK_CAN_FENCE) | LK_CAN_MIRROR;
    return &quorum->store;
}
