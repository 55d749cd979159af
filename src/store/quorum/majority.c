/* A hold rests on exactly a majority, and is as sure as the least sure of those servers. Claims
 * that rest on the same servers share one contact, so the cost of keeping it fresh does not grow
 * with them. When one of its servers falters the contact is replaced, which has those holds
 * renewed, and so moved to servers that answer, before they fall into doubt. */
#include "store/quorum/quorum_parts.h"

#define LONGEST_UPKEEP_PAUSE (250 * LK_MILLISECOND)

static lk_majority_t *majority_at(lk_list_t *hook)
{
    return LK_CONTAINER(hook, lk_majority_t, hook);
}

static lk_time_t grace_of(const lk_quorum_t *quorum)
{
    return quorum->setup.settings->restart_grace_ms * LK_MILLISECOND;
}

static void tend_later(lk_quorum_t *quorum)
{
    const lk_time_t grace = grace_of(quorum);
    const lk_time_t pause = grace > 0 ? MIN(grace / 8, LONGEST_UPKEEP_PAUSE) : LONGEST_UPKEEP_PAUSE;
    if (!lk_timer_is_running(&quorum->upkeep))
        lk_timer_start(quorum->setup.loop, &quorum->upkeep, lk_now() + pause);
}

lk_time_t lk_majority_refresh(const lk_quorum_t *quorum, lk_majority_t *majority)
{
    lk_contact_t *whole = &majority->contact;
    whole->sure_until = LK_NEVER;
    whole->reachable = true;
    for (size_t i = 0; i < quorum->size; i++) {
        const lk_contact_t *part = majority->parts[i];
        if (part != NULL) {
            whole->sure_until = MIN(whole->sure_until, part->sure_until);
            whole->reachable &= part->reachable && !part->replaced;
        }
    }
    whole->replaced |= !whole->reachable;
    return whole->sure_until;
}

bool lk_majority_stands(const lk_quorum_t *quorum, lk_majority_t *majority)
{
    lk_majority_refresh(quorum, majority);
    return majority->contact.reachable;
}

static bool counts(const lk_seat_t *seat, bool only_yes)
{
    return seat->vote == LK_VOTE_YES || (seat->vote == LK_VOTE_NO && !only_yes);
}

static bool is_among(const lk_majority_t *majority, const lk_poll_t *poll, bool only_yes)
{
    for (size_t i = 0; i < poll->quorum->size; i++) {
        const lk_seat_t *seat = &poll->seats[i];
        if (majority->parts[i] != NULL &&
            (!counts(seat, only_yes) || seat->answer.contact != majority->parts[i]))
            return false;
    }
    return true;
}

static lk_majority_t *find_or_make(const lk_poll_t *poll, bool only_yes)
{
    lk_quorum_t *quorum = poll->quorum;
    LK_LIST_EACH (hook, &quorum->majorities)
        if (!majority_at(hook)->contact.replaced && is_among(majority_at(hook), poll, only_yes))
            return majority_at(hook);

    lk_majority_t *majority = g_malloc0(sizeof *majority + quorum->size * sizeof(lk_contact_t *));
    majority->contact.references = 1;
    for (size_t i = 0, left = quorum->needed; i < quorum->size && left > 0; i++) {
        if (counts(&poll->seats[i], only_yes)) {
            majority->parts[i] = lk_contact_ref(poll->seats[i].answer.contact);
            left--;
        }
    }
    lk_list_append(&quorum->majorities, &majority->hook);
    tend_later(quorum);
    return majority;
}

lk_majority_t *lk_majority_of(const lk_poll_t *poll, bool only_yes)
{
    lk_majority_t *majority = find_or_make(poll, only_yes);
    lk_majority_refresh(poll->quorum, majority);
    return majority;
}

void lk_majorities_replace(lk_quorum_t *quorum)
{
    LK_LIST_EACH (hook, &quorum->majorities) {
        majority_at(hook)->contact.replaced = true;
        lk_timer_start(quorum->setup.loop, &quorum->upkeep, lk_now());
    }
}

static void retire(const lk_quorum_t *quorum, lk_majority_t *majority)
{
    lk_list_remove(&majority->hook);
    for (size_t i = 0; i < quorum->size; i++)
        lk_contact_unref(majority->parts[i]);
    lk_contact_unref(&majority->contact);
}

void lk_majorities_tend(lk_timer_t *timer)
{
    lk_quorum_t *quorum = LK_CONTAINER(timer, lk_quorum_t, upkeep);
    const lk_time_t now = lk_now();
    LK_LIST_EACH (hook, &quorum->majorities) {
        lk_majority_t *majority = majority_at(hook);
        lk_contact_t *contact = &majority->contact;
        if (contact->references == 1) {
            retire(quorum, majority);
            continue;
        }
        /* Members are pinged every quarter grace, so by half of it a ping is overdue. */
        const bool falters = lk_majority_refresh(quorum, majority) < now + grace_of(quorum) / 2;
        contact->replaced |= falters;
        if (contact->replaced && !majority->announced) {
            majority->announced = true;
            quorum->setup.events->contact_replaced(quorum->setup.owner, contact);
        }
    }
    if (!lk_list_is_empty(&quorum->majorities)) {
        lk_members_probe(quorum, now);
        tend_later(quorum);
    }
}

void lk_majorities_clear(lk_quorum_t *quorum)
{
    lk_timer_stop(quorum->setup.loop, &quorum->upkeep);
    LK_LIST_EACH (hook, &quorum->majorities)
        retire(quorum, majority_at(hook));
}
