#include "store/quorum/quorum.h"

#include "store/quorum/quorum_parts.h"

#include <string.h>

#define LONGEST_PATIENCE (250 * LK_MILLISECOND)

static void take_inbox(lk_task_t *task)
{
    lk_quorum_t *quorum = LK_CONTAINER(task, lk_quorum_t, intake);
    for (lk_list_t *hook = NULL; (hook = lk_list_pop(&quorum->inbox)) != NULL;) {
        lk_quorum_op_t *request = LK_CONTAINER(hook, lk_quorum_op_t, hook);
        const lk_opcode_t opcode = request->op.opcode;
        if (request->pending.done == NULL && opcode != LK_OP_RELEASE)
            g_free(request);
        else if (opcode == LK_OP_ACQUIRE || opcode == LK_OP_RENEW || opcode == LK_OP_RELEASE)
            lk_quorum_claim_take(quorum, request);
        else
            lk_quorum_admin_take(quorum, request);
    }
}

static const void *keep(char **room, const void *bytes, size_t size)
{
    if (size == 0)
        return NULL;
    *room += size;
    return memcpy(*room - size, bytes, size);
}

static size_t size_of(const char *text)
{
    return text != NULL ? strlen(text) + 1 : 0;
}

/* In one allocation, with the widest items first so that all are aligned. */
static lk_quorum_op_t *copy_op(const lk_op_t *op)
{
    const size_t own = op->opcode == LK_OP_ACQUIRE ? op->acquire.own_count * sizeof(uint64_t) : 0;
    const size_t queued = op->claimant.queued_count * sizeof(uint32_t);
    const size_t name = op->subject.name_length;
    const size_t arg = size_of(op->subject.arg);
    const size_t label = size_of(op->claimant.label);
    const size_t pattern = op->opcode == LK_OP_SCAN ? size_of(op->scan.pattern) : 0;

    lk_quorum_op_t *request =
        g_malloc(sizeof *request + own + queued + name + arg + label + pattern);
    *request = (lk_quorum_op_t){.op = *op};
    lk_op_t *copy = &request->op;
    char *room = (char *)(request + 1);
    if (own > 0)
        copy->acquire.own_tickets = keep(&room, op->acquire.own_tickets, own);
    copy->claimant.queued_threads = keep(&room, op->claimant.queued_threads, queued);
    copy->subject.name = keep(&room, op->subject.name, name);
    copy->subject.arg = keep(&room, op->subject.arg, arg);
    copy->claimant.label = keep(&room, op->claimant.label, label);
    if (pattern > 0)
        copy->scan.pattern = keep(&room, op->scan.pattern, pattern);
    return request;
}

static lk_pending_t *submit(lk_store_t *store, const lk_op_t *op, lk_answer_cb done, void *owner)
{
    lk_quorum_t *quorum = LK_CONTAINER(store, lk_quorum_t, store);
    lk_quorum_op_t *request = copy_op(op);
    request->pending = (lk_pending_t){done, owner, false};
    if (op->deadline == 0)
        request->op.deadline = lk_after_ms(lk_now(), quorum->setup.settings->timeout_ms);
    lk_list_append(&quorum->inbox, &request->hook);
    lk_loop_defer(quorum->setup.loop, &quorum->intake);
    return &request->pending;
}

static lk_status_t admits(const lk_store_t *store, const lk_type_spec_t *type, lk_error_t *error)
{
    (void)store;
    if (lk_type_is_mutex(type))
        return LK_OK;
    return lk_error_set(error, LK_UNSUPPORTED,
                        "a quorum keeps only the mutex; locks of type \"%s\" need a server, "
                        "Sentinel or Cluster",
                        type->name);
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
        g_free(LK_CONTAINER(hook, lk_quorum_op_t, hook));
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
