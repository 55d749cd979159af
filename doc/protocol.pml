/* The protocol of protocol.md for one mutex, as a Spin model. `./dev model` checks it.
 *
 * There are no clocks, so the result holds for any lease and grace. In their place stand the two
 * facts that judging from the time of sending gives: a client's validity ends before any deadline
 * that was confirmed to it, and its certainty before any grace that began after its last contact.
 *
 * A request runs at once, at either server, and its answer may be lost. A slow answer would only
 * begin a hold later. Claims are numbered by ticket, so tickets are taken to rise, and a client
 * that queues again is a new claim. */

#define CLAIMS 3
#define EACH(i) for (i : 0 .. CLAIMS - 1)

/* A run takes from its environment how many claims and faults there are, and what to go without. */
byte claims, failovers, restarts, without;

#define VALIDITY 1
#define OWNER_CHECK 2
#define PLACE_CHECK 3
#define REPLICA_ACKS 4
#define REAPS_CHECK 5
#define SOURCE_CHECK 6
#define GRACE 7
#define DOUBT 8
#define GIVING_WAY 9
#define OVERTAKEN_CHECK 10
/* These two are assumptions. So is this: no restart loads older data than the one before it. */
#define OLD_PRIMARY_GONE_BY_RESTART 11
#define NO_FAILOVER_IN_GRACE 12
#define WITH(safeguard) (without != safeguard)

/* The copy is the primary as it once was: its replica before a failover, and its disk. */
#define PRIMARY 0
#define DEPOSED 1
#define COPY 2

#define ABSENT 0
#define WAITING 1
#define HELD 2
#define PUT_BACK 3
#define DOUBTFUL 4

typedef Stored {
    unsigned state : 3;
    bit dead;   /* past its deadline */
    bit covers; /* the deadline is no earlier than the end of its client's validity */
    unsigned message : 3 /* a grant on its way from this server: its `reaps` plus 1 */
};
typedef Server { Stored claim[CLAIMS]; unsigned reaps : 2; unsigned stamp : 2 };
Server server[3];
bit deposed_runs, in_grace;
byte stamps;

#define UNBORN 0
#define ASKING 1 /* it has no valid place that it knows of */
#define QUEUED 2
#define HOLDING 3
#define GONE 4 /* lost or given up; its release may be sent at any time, or never */

#define IN_DOUBT 0
#define AGEING 1 /* its last contact was before the last restart */
#define RECENT 2

typedef Client { unsigned phase : 3; unsigned contact : 2; unsigned stamp : 2; unsigned reaps : 2 };
Client client[CLAIMS];
byte tickets, last_token;

byte i, j, ahead, removed, refused; /* within one step */

#define AT(s, c) server[s].claim[c]
#define RUNS(s) (s == PRIMARY || deposed_runs)
#define CLOSED(s) (s == PRIMARY && in_grace)
#define SURE(c) (client[c].contact != IN_DOUBT || !WITH(DOUBT))
#define SAYS_OK(c) (client[c].phase == HOLDING && SURE(c))
#define LIVES(s, c) (AT(s, c).state != ABSENT && !AT(s, c).dead)
#define CAME_BACK(c) (AT(PRIMARY, c).state >= PUT_BACK && !AT(PRIMARY, c).dead)

/* Servers */

inline erase(s, c) { AT(s, c).state = ABSENT; AT(s, c).dead = 0; AT(s, c).covers = 0 }

inline copy(from, to) {
    EACH(i) {
        AT(to, i).state = AT(from, i).state;
        AT(to, i).dead = AT(from, i).dead;
        AT(to, i).covers = AT(from, i).covers
    }
    server[to].reaps = server[from].reaps
}

/* Grants the first claim. An empty list has no count of reaps. */
inline settle(s) {
    ahead = 0;
    EACH(i) {
        if
        :: !ahead && AT(s, i).state == WAITING && !CLOSED(s) ->
            AT(s, i).state = HELD;
            AT(s, i).message = server[s].reaps + 1
        :: else
        fi;
        ahead = ahead || AT(s, i).state != ABSENT
    }
    server[s].reaps = (ahead -> server[s].reaps : 0)
}

inline open(s) {
    removed = 0;
    EACH(i) {
        if
        :: AT(s, i).dead && !CLOSED(s) -> erase(s, i); removed = 1
        :: else
        fi
    }
    server[s].reaps = (server[s].reaps + removed) % 4;
    settle(s)
}

/* Clients */

inline leave(c) { client[c].phase = GONE }

inline begin_hold(c) {
    if
    :: client[c].phase != HOLDING ->
        assert(c >= last_token); /* token order */
        last_token = c;
        client[c].phase = HOLDING
    :: else
    fi
}

/* The answer to a write arrives, if it is not lost, once the replica has it. */
inline answer(s, c, heard) {
    if
    :: heard && (s == PRIMARY || !WITH(REPLICA_ACKS)) ->
        for (i : PRIMARY .. COPY) { AT(i, c).covers = i == s }
        if
        :: failovers > 0 && WITH(REPLICA_ACKS) -> copy(PRIMARY, COPY)
        :: else
        fi;
        client[c].stamp = server[s].stamp;
        client[c].contact = RECENT;
        if
        :: AT(s, c).state == WAITING -> client[c].phase = QUEUED; client[c].reaps = server[s].reaps
        :: else -> begin_hold(c)
        fi
    :: else
    fi
}

/* Operations */

inline acquire(s, c, heard) {
    open(s);
    AT(s, c).state = (ahead -> WAITING : HELD);
    client[c].phase = ASKING;
    tickets++;
    answer(s, c, heard)
}

inline put_back(c, heard) {
    refused = 0;
    EACH(j) {
        refused = refused ||
            j != c && CAME_BACK(j) &&
                (j > c || AT(PRIMARY, j).state == PUT_BACK || !WITH(GIVING_WAY)) ||
            j > c && LIVES(PRIMARY, j) && !LIVES(PRIMARY, c) && !SURE(c) && WITH(OVERTAKEN_CHECK)
    }
    if
    :: refused && heard -> leave(c)
    :: refused && !heard
    :: else ->
        EACH(j) {
            if
            :: j < c && CAME_BACK(j) -> erase(PRIMARY, j); server[PRIMARY].reaps++
            :: else
            fi
        }
        AT(PRIMARY, c).dead = 0;
        AT(PRIMARY, c).state = (SURE(c) || !WITH(GIVING_WAY) -> PUT_BACK : DOUBTFUL);
        answer(PRIMARY, c, (heard && AT(PRIMARY, c).state == PUT_BACK))
    fi
}

/* Also an acquire that is sent again, and finds its claim. */
inline renew(s, c, heard) {
    open(s);
    if
    :: CLOSED(s) && client[c].stamp != server[s].stamp -> put_back(c, heard)
    :: else ->
        if
        :: !LIVES(s, c) -> client[c].phase = (heard -> GONE : client[c].phase)
        :: else ->
            if
            :: client[c].phase == HOLDING && !CLOSED(s) -> AT(s, c).state = HELD
            :: else
            fi;
            answer(s, c, heard)
        fi
    fi
}

inline release(s, c) {
    open(s);
    EACH(j) {
        if
        :: j == c || !WITH(OWNER_CHECK) && AT(s, j).state == HELD -> erase(s, j)
        :: else
        fi
    }
    settle(s)
}

inline take_message(s, c) {
    if
    :: (client[c].phase == QUEUED || client[c].phase == ASKING && !WITH(PLACE_CHECK)) && SURE(c) &&
        (AT(s, c).message == client[c].reaps + 1 || !WITH(REAPS_CHECK)) &&
        (server[s].stamp == client[c].stamp || !WITH(SOURCE_CHECK)) -> begin_hold(c)
    :: else
    fi;
    AT(s, c).message = 0
}

/* Time and faults */

inline lapse(s, c) {
    if
    :: AT(s, c).covers && WITH(VALIDITY) ->
        client[c].phase = (client[c].phase == HOLDING -> GONE : ASKING)
    :: else
    fi;
    AT(s, c).dead = AT(s, c).state != ABSENT;
    AT(s, c).covers = 0
}

inline expire(s, c) {
    lapse(s, c);
    if
    :: s == PRIMARY -> lapse(COPY, c)
    :: else
    fi
}

inline end_grace() {
    in_grace = 0;
    EACH(i) { client[i].contact = (client[i].contact == AGEING -> IN_DOUBT : client[i].contact) }
}

inline new_life() { stamps++; server[PRIMARY].stamp = stamps }

/* The old primary goes on, and clients may stay with it. */
inline fail_over() {
    failovers--;
    deposed_runs = 1;
    copy(PRIMARY, DEPOSED);
    server[DEPOSED].stamp = server[PRIMARY].stamp;
    EACH(i) { AT(DEPOSED, i).message = AT(PRIMARY, i).message; AT(PRIMARY, i).message = 0 }
    copy(COPY, PRIMARY);
    in_grace = 0;
    new_life()
}

/* A message that was on its way is as good as taken before the restart. */
inline restart(keeps_disk) {
    restarts--;
    EACH(i) {
        if
        :: !keeps_disk -> erase(COPY, i); server[COPY].reaps = 0
        :: else
        fi;
        AT(PRIMARY, i).message = 0;
        client[i].contact = (client[i].contact == RECENT -> AGEING : client[i].contact)
    }
    copy(COPY, PRIMARY);
    in_grace = WITH(GRACE);
    deposed_runs = deposed_runs && !WITH(OLD_PRIMARY_GONE_BY_RESTART);
    new_life()
}

/* Checks exclusion, and clears what can no longer matter so that fewer states differ. */
inline finish() {
    ahead = 0;
    EACH(i) {
        ahead = ahead + SAYS_OK(i);
        client[i].reaps = (client[i].phase == QUEUED || !WITH(PLACE_CHECK) -> client[i].reaps : 0);
        if
        :: client[i].phase == GONE -> client[i].contact = IN_DOUBT; client[i].stamp = 0
        :: else
        fi;
        for (j : PRIMARY .. COPY) {
            AT(j, i).covers = AT(j, i).covers && client[i].phase != GONE;
            AT(j, i).message = (client[i].phase >= HOLDING -> 0 : AT(j, i).message);
            if
            :: j == COPY && failovers + restarts == 0 || j == DEPOSED && !deposed_runs ->
                erase(j, i); AT(j, i).message = 0; server[j].reaps = 0
            :: else
            fi
        }
    }
    assert(ahead <= 1); /* exclusion */
    ahead = 0; removed = 0; refused = 0
}

#define STEP(guard, action, told) :: d_step { guard -> printf told; action; finish() }
#define ON(text) (text, c, s)
#define ALIVE(c) (client[c].phase != UNBORN && client[c].phase != GONE)
#define MAY_ASK (RUNS(s) && tickets == c && c < claims && !CLOSED(s))
#define MAY_RENEW (RUNS(s) && (client[c].phase == HOLDING || ALIVE(c) && !CLOSED(s)))
#define MAY_PING (RUNS(s) && client[c].phase >= QUEUED && client[c].stamp == server[s].stamp)
#define MAY_DOUBT (s == PRIMARY && restarts + in_grace > 0 && client[c].contact != IN_DOUBT)

/* What can happen between a claim and a server. */
proctype pair(byte s; byte c) {
end:
    do
    STEP(MAY_ASK, acquire(s, c, true), ON("%d acquires at %d\n"))
    STEP(MAY_ASK, acquire(s, c, false), ON("%d acquires at %d, unanswered\n"))
    STEP(MAY_RENEW, renew(s, c, true), ON("%d renews at %d\n"))
    STEP(MAY_RENEW, renew(s, c, false), ON("%d renews at %d, unanswered\n"))
    STEP(MAY_PING && client[c].contact != RECENT, client[c].contact = RECENT, ON("%d pings %d\n"))
    STEP(MAY_DOUBT, client[c].contact = IN_DOUBT, ("%d falls into doubt\n", c))
    STEP(AT(s, c).message != 0, take_message(s, c), ON("%d gets a grant message from %d\n"))
    STEP(s == PRIMARY && ALIVE(c), leave(c), ("%d gives up\n", c))
    STEP(RUNS(s) && client[c].phase == GONE, release(s, c), ON("%d releases at %d\n"))
    STEP(LIVES(s, c), expire(s, c), ON("%d expires at %d\n"))
    od
}

init {
    atomic {
        c_code {
            now.claims = atoi(getenv("CLAIMS"));
            now.failovers = atoi(getenv("FAILOVERS"));
            now.restarts = atoi(getenv("RESTARTS"));
            now.without = atoi(getenv("WITHOUT"));
        };
        run pair(PRIMARY, 0); run pair(PRIMARY, 1); run pair(PRIMARY, 2);
        run pair(DEPOSED, 0); run pair(DEPOSED, 1); run pair(DEPOSED, 2)
    }
end:
    do
    STEP(failovers + restarts > 0, copy(PRIMARY, COPY), ("the copy catches up\n"))
    STEP(failovers > 0 && !(in_grace && WITH(NO_FAILOVER_IN_GRACE)), fail_over(), ("failover\n"))
    STEP(restarts > 0, restart(true), ("restart with old data\n"))
    STEP(restarts > 0, restart(false), ("restart with no data\n"))
    STEP(in_grace, end_grace(), ("the grace ends\n"))
    od
}
