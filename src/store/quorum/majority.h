/* The contacts that the core is given, each of which stands for a majority of the servers.
 *
 * A hold rests on exactly a majority, and falls into doubt when the first of those servers' own
 * contacts does. Claims that rest on the same servers share one contact, so the cost of keeping it
 * fresh does not grow with them. When one of its servers is late with a ping the contact is
 * replaced. The core then renews those holds, which moves them to servers that answer. */
#ifndef LK_STORE_QUORUM_MAJORITY_H
#define LK_STORE_QUORUM_MAJORITY_H

#include "store/quorum/vote.h"

typedef struct lk_majority {
    lk_contact_t contact; /* first, because the last reference to it frees the whole */
    lk_list_t hook;
    bool announced;           /* the core knows that it is replaced */
    lk_contact_t *contacts[]; /* by voter, as they were when it answered; NULL for the others */
} lk_majority_t;

typedef struct lk_majorities {
    lk_voters_t *voters;
    lk_list_t list;
    lk_timer_t upkeep;
} lk_majorities_t;

void lk_majorities_init(lk_majorities_t *majorities, lk_voters_t *voters);
void lk_majorities_clear(lk_majorities_t *majorities);

/* Has every hold renewed at once. */
void lk_majorities_replace(lk_majorities_t *majorities);

/* Has those holds renewed at once that rest on a server which is out of reach. */
void lk_majorities_check(lk_majorities_t *majorities);

/* Of the first voters that said yes, or else that answered at all. The vote must have enough. */
lk_majority_t *lk_majority_of(lk_majorities_t *majorities, const lk_vote_t *vote, bool only_yes);

/* Brings its contact up to date, and returns until when it is sure. */
lk_time_t lk_majority_refresh(const lk_voters_t *voters, lk_majority_t *majority);

/* Whether each of its servers is still connected, with the stamp that it had when it answered. */
bool lk_majority_stands(const lk_voters_t *voters, lk_majority_t *majority);

#endif
