/* What the files of the quorum store share. doc/redlock.md has the protocol.
 *
 * quorum.c           takes operations and hands them out
 * quorum_member.c    one server: whether it answers, and whether it may be counted
 * quorum_majority.c  the contacts that the core is given, each standing for several servers
 * quorum_poll.c      asking every member at once and counting the answers
 * quorum_claim.c     acquiring, renewing, releasing and undoing
 * quorum_admin.c     greeting, inspecting and the other operations that leave no claim
 */
#ifndef LK_STORE_QUORUM_QUORUM_PARTS_H
#define LK_STORE_QUORUM_QUORUM_PARTS_H

#include "store/formats/format.h"

/* An operation of the core's, with copies of all that it points to. */
typedef struct lk_quorum_op {
    lk_pending_t pending;
    lk_list_t hook;
    lk_op_t op;
} lk_quorum_op_t;

typedef struct lk_member {
    struct lk_quorum *quorum;
    lk_settings_t settings; /* a shallow copy */
    lk_store_t *store;
    uint64_t stamp;         /* of the server's present life; 0 while that is not known */
    lk_time_t absent_until; /* it is still asked, but not waited for once a majority has answered */
    lk_error_t misfit;      /* LK_INVALID if it can be no member at all */
    bool probing;
    lk_time_t probe_at;
    size_t releases; /* under way */
    lk_time_t released_at;
} lk_member_t;

typedef struct lk_quorum {
    lk_store_t store;
    lk_store_setup_t setup;
    lk_member_t *members;
    size_t size;
    size_t needed;      /* a majority */
    lk_time_t patience; /* with a silent member, once the others are a majority */

    lk_list_t inbox; /* operations, so that the core never enters a poll from its own callback */
    lk_task_t intake;
    lk_list_t polls;
    GHashTable *claims; /* by serial */

    lk_list_t majorities;
    lk_timer_t upkeep;
    lk_contact_t *nowhere; /* for answers that no hold rests on */
} lk_quorum_t;

typedef enum lk_vote {
    LK_VOTE_PENDING,
    LK_VOTE_YES,
    LK_VOTE_NO,
    LK_VOTE_FAILED,
    LK_VOTE_KINDS
} lk_vote_t;

/* A member's part in a poll. */
typedef struct lk_seat {
    struct lk_poll *poll;
    lk_member_t *member;
    lk_opcode_t opcode; /* of `op` */
    lk_pending_t *op;   /* at most one at a time, since a store may reorder those that it resends */
    lk_vote_t vote;
    lk_answer_t answer;     /* until the poll is decided; owns its contact, storage and error */
    bool touched;           /* the claim may be on this server */
    bool undoing;           /* `op` is a release that lasts as long as the claim could */
    uint64_t vouching_life; /* the stamp under which it last had the claim while that was sure */
} lk_seat_t;

typedef struct lk_poll {
    lk_list_t hook;
    lk_quorum_t *quorum;
    lk_quorum_op_t *request; /* the core's latest */
    lk_seat_t *seats;        /* one for each member */
    bool decided;
    lk_time_t linger_until; /* 0 until a majority has answered */
    lk_timer_t timer;
} lk_poll_t;

typedef struct lk_tally {
    size_t of[LK_VOTE_KINDS];
    size_t answered; /* yes or no */
} lk_tally_t;

/* The servers whose answers decided a poll, in the lives that they had then. */
typedef struct lk_majority {
    lk_contact_t contact; /* first, because the last reference to it frees the whole */
    lk_list_t hook;
    bool announced;        /* the core knows that it is replaced */
    lk_contact_t *parts[]; /* by member; NULL for the others */
} lk_majority_t;

/* quorum_member.c */
void lk_member_init(lk_quorum_t *quorum, size_t index, const lk_format_t *format);
void lk_member_note(lk_member_t *member, const lk_answer_t *answer);
const char *lk_member_name(const lk_member_t *member, char text[LK_ADDRESS_TEXT_SIZE]);

/* Greets those that have not been heard from, at a bounded rate. */
void lk_members_probe(lk_quorum_t *quorum, lk_time_t now);

/* LK_INVALID if, from what is known so far, the members are not independent primaries. */
lk_status_t lk_members_check(const lk_quorum_t *quorum, lk_error_t *error);

/* quorum_majority.c */

/* Of the first members that said yes, or else that answered at all. The poll must have enough. */
lk_majority_t *lk_majority_of(const lk_poll_t *poll, bool only_yes);

/* Brings its contact up to date, and returns until when it is sure. */
lk_time_t lk_majority_refresh(const lk_quorum_t *quorum, lk_majority_t *majority);

/* Whether each of its servers is still connected, in the life in which it answered. */
bool lk_majority_stands(const lk_quorum_t *quorum, lk_majority_t *majority);

/* Has every hold renewed at once. */
void lk_majorities_replace(lk_quorum_t *quorum);
void lk_majorities_tend(lk_timer_t *timer);
void lk_majorities_clear(lk_quorum_t *quorum);

/* quorum_poll.c */

/* `size` is that of a struct that begins with the poll; the rest of it is zeroed. */
lk_poll_t *lk_poll_new(lk_quorum_t *quorum, size_t size, void (*on_timer)(lk_timer_t *timer));

/* None of its operations may be left with a member. */
void lk_poll_free(lk_poll_t *poll);

/* Takes the request over, and forgets the last one and its votes. */
void lk_poll_open(lk_poll_t *poll, lk_quorum_op_t *request);

/* Forgets one vote, so that the member can be asked again. */
void lk_seat_reopen(lk_seat_t *seat);

/* `done` gets the seat as its owner, and begins with lk_seat_answered(). */
void lk_seat_send(lk_seat_t *seat, const lk_op_t *op, lk_answer_cb done);
void lk_seat_answered(lk_seat_t *seat, const lk_answer_t *answer);
void lk_seat_withdraw(lk_seat_t *seat);

/* Counts the answer if the seat's vote is pending. No server is ever counted twice. */
void lk_seat_vote(lk_seat_t *seat, const lk_answer_t *answer);
void lk_seat_time_out(lk_seat_t *seat);

lk_tally_t lk_poll_tally(const lk_poll_t *poll);

/* Whether so many are against that the rest are no majority. */
bool lk_poll_is_blocked_by(const lk_poll_t *poll, size_t against);

/* For a poll that a majority has answered: whether to wait for more. That ends at `linger_until`,
 * and those that stay silent so long are not waited for again until they have been heard from. */
bool lk_poll_lingers(lk_poll_t *poll, lk_time_t patience, lk_time_t now);

/* Of the failures so far, one that needs a person if there is any. NULL if there are none. */
const lk_error_t *lk_poll_gravest_failure(const lk_poll_t *poll);

/* These decide the poll and complete the request. */
void lk_poll_answer(lk_poll_t *poll, lk_answer_t answer);
void lk_poll_fail(lk_poll_t *poll, const lk_error_t *error);
void lk_poll_fail_for_lack_of_majority(lk_poll_t *poll);

/* quorum_claim.c */
GHashTable *lk_quorum_claims_new(void);
void lk_quorum_claim_take(lk_quorum_t *quorum, lk_quorum_op_t *request);

/* quorum_admin.c */
void lk_quorum_admin_take(lk_quorum_t *quorum, lk_quorum_op_t *request);

#endif
