#include "store/quorum/quorum_parts.h"

#include "store/redis/redis.h"

#define PROBE_PAUSE (100 * LK_MILLISECOND)

const char *lk_member_name(const lk_member_t *member, char text[LK_ADDRESS_TEXT_SIZE])
{
    return lk_address_text(member->settings.addresses, text);
}

void lk_member_note(lk_member_t *member, const lk_answer_t *answer)
{
    const bool greeted = answer->opcode == LK_OP_HELLO;
    if (answer->outcome == LK_FAILED) {
        if (greeted) {
            member->absent_until = LK_NEVER;
            member->misfit = *answer->error;
        }
        return;
    }
    member->misfit.status = LK_OK;
    /* In its restart grace a server answers all but acquires. */
    if (greeted)
        member->absent_until = lk_after_ms(answer->sent_at, answer->hello.grace_left_ms);
    else if (answer->opcode == LK_OP_ACQUIRE)
        member->absent_until = 0;
    if (member->stamp != answer->contact->stamp) {
        member->stamp = answer->contact->stamp;
        /* It may lack the claims that are held, and their renewals will bring them. */
        lk_majorities_replace(member->quorum);
    }
}

static void on_probed(void *owner, const lk_answer_t *answer)
{
    lk_member_t *member = owner;
    member->probing = false;
    member->probe_at = lk_now() + PROBE_PAUSE;
    lk_member_note(member, answer);
}

void lk_members_probe(lk_quorum_t *quorum, lk_time_t now)
{
    for (size_t i = 0; i < quorum->size; i++) {
        lk_member_t *member = &quorum->members[i];
        if (member->probing || now < member->probe_at ||
            (member->stamp != 0 && member->absent_until != LK_NEVER))
            continue;
        member->probing = true;
        member->store->methods->submit(member->store, &(lk_op_t){.opcode = LK_OP_HELLO}, on_probed,
                                       member);
    }
}

lk_status_t lk_members_check(const lk_quorum_t *quorum, lk_error_t *error)
{
    char name[LK_ADDRESS_TEXT_SIZE];
    char other_name[LK_ADDRESS_TEXT_SIZE];
    for (size_t i = 0; i < quorum->size; i++) {
        const lk_member_t *member = &quorum->members[i];
        if (lk_redis_is_sharded(member->store))
            return lk_error_set(error, LK_INVALID,
                                "%s is a cluster node, and a quorum needs independent servers",
                                lk_member_name(member, name));
        if (member->misfit.status == LK_INVALID)
            return lk_error_set(error, LK_INVALID, "a quorum needs independent primaries, but %s",
                                member->misfit.message);
        for (size_t j = 0; j < i && member->stamp != 0; j++)
            if (quorum->members[j].stamp == member->stamp)
                return lk_error_set(
                    error, LK_INVALID, "the quorum names one server twice, as %s and as %s",
                    lk_member_name(&quorum->members[j], other_name), lk_member_name(member, name));
    }
    return LK_OK;
}

/* Nobody watches, and a claim is not lost for what one server says. */
static void on_notice(void *owner, const lk_notice_t *notice)
{
    (void)owner;
    (void)notice;
}

static void on_seen(void *owner, const lk_subject_t *subject, uint64_t serial, uint64_t ticket)
{
    const lk_quorum_t *quorum = ((lk_member_t *)owner)->quorum;
    if (!g_hash_table_contains(quorum->claims, &serial))
        quorum->setup.events->seen(quorum->setup.owner, subject, serial, ticket);
}

static void on_contact_replaced(void *owner, const lk_contact_t *contact)
{
    (void)contact;
    lk_majorities_replace(((lk_member_t *)owner)->quorum);
}

static void on_reply_due(void *owner, bool due)
{
    const lk_quorum_t *quorum = ((lk_member_t *)owner)->quorum;
    quorum->setup.events->reply_due(quorum->setup.owner, due);
}

static void on_connection(void *owner, const char *address, const lk_error_t *error)
{
    lk_member_t *member = owner;
    lk_quorum_t *quorum = member->quorum;
    if (error != NULL) {
        member->stamp = 0;
        member->absent_until = LK_NEVER;
        lk_timer_start(quorum->setup.loop, &quorum->upkeep, lk_now());
    }
    quorum->setup.events->connection(quorum->setup.owner, address, error);
}

static void on_grace_differs(void *owner, const char *address, int64_t other_grace_ms)
{
    const lk_quorum_t *quorum = ((lk_member_t *)owner)->quorum;
    quorum->setup.events->grace_differs(quorum->setup.owner, address, other_grace_ms);
}

void lk_member_init(lk_quorum_t *quorum, size_t index, const lk_format_t *format)
{
    static const lk_store_events_t events = {
        .notice = on_notice,
        .seen = on_seen,
        .contact_replaced = on_contact_replaced,
        .reply_due = on_reply_due,
        .connection = on_connection,
        .grace_differs = on_grace_differs,
    };
    lk_member_t *member = &quorum->members[index];
    *member = (lk_member_t){.quorum = quorum, .settings = *quorum->setup.settings};
    member->settings.topology = LK_TOPOLOGY_SINGLE;
    member->settings.addresses += index;
    member->settings.address_count = 1;
    member->settings.replica_acks = 0;

    lk_store_setup_t setup = quorum->setup;
    setup.settings = &member->settings;
    setup.events = &events;
    setup.owner = member;
    member->store = lk_redis_store_new(&setup, format);
}
