"""The topologies: what each consists of, when it is whole, and how it changes its primaries."""

import contextlib
import itertools
import re
import time
from collections.abc import Callable
from pathlib import Path
from random import Random

from history import History, Span
from journal import MILLISECOND, SECOND, now
from seat import Seat
from server import PATIENCE_S, Refused, Server
from stage import Shape, Stage

WATCHDOG_MS = 1200
TIMEOUT_MS = 400
GRACE_MS = 500
SEATS = 4
TAGS = 6  # as in ../worker/locks.c
SERVICE = "locks"

# Clients count a replica within 2 s of its coming online.
COUNTED_AFTER = 2500 * MILLISECOND
TWO_PRIMARIES = "the address led to two primaries"
PROMOTION = re.compile("MASTER MODE enabled|Failover election won")
UPSET = re.compile("sdown (master|slave)|as failing|FAIL message|Clear FAIL")


def wait_until(condition: Callable[[], object], patience_s: float = 2 * PATIENCE_S) -> bool:
    deadline = time.monotonic() + patience_s
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if condition():
                return True
        time.sleep(0.05)
    return False


class Site:
    """One server, and what the other topologies have in common with it."""

    scheme = "redis"
    path = ""

    def __init__(self, build: Path, random: Random, history: History, own_clocks: bool) -> None:
        self.history = history
        self.shape = self.draw_shape(random)
        self.stage = Stage(build, self.shape, own_clocks)
        count = len(self.stage.servers) - self.shape.sentinels
        self.servers, self.sentinels = self.stage.servers[:count], self.stage.servers[count:]
        self.seats = [
            Seat(f"w{i}", build, self.stage, self.reached(), history) for i in range(SEATS)
        ]
        self.clock_shift = self.promotions = self.upsets = 0
        self.primaries: list[Server] = []
        self.settled_at = self.whole_since = now()

    def draw_shape(self, random: Random) -> Shape:
        return Shape(independent=1)

    def reached(self) -> list[Server]:
        return self.stage.servers

    def fill(self, seat: Seat, random: Random) -> None:
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in self.sentinels or self.reached())
        url = (
            f"{self.scheme}://{hosts}{self.path}?watchdog_ms={WATCHDOG_MS}&timeout_ms={TIMEOUT_MS}"
            f"&restart_grace_ms={GRACE_MS}&callback_threads={random.choice((0, 2))}"
        )
        seat.fill(url, random.getrandbits(32))

    def is_whole(self) -> bool:
        states = [server.replication() for server in self.servers]
        online = sum("state=online" in value for state in states for value in state.values())
        linked = sum(state.get("master_link_status") == "up" for state in states)
        primaries = [s for s, state in zip(self.servers, states) if state["role"] == "master"]
        expected = self.shape.independent or self.shape.shards or 1
        if len(primaries) != expected or not online == linked == len(states) - expected:
            return False
        self.primaries = primaries
        return True

    def settle(self, staged_failovers: int = 0) -> None:
        """Waits until it is whole. A starved server can be given up, or deposed, though no fault
        meant it to be, and the logs tell."""
        if not wait_until(self.is_whole):
            raise RuntimeError("the servers did not come together again")
        logs = "".join(server.log() for server in self.stage.servers)
        promotions, upsets = len(PROMOTION.findall(logs)), len(UPSET.findall(logs))
        if promotions - self.promotions > staged_failovers:
            self.history.amnesias.append(Span("failover", self.settled_at, now()))
        if (promotions, upsets) != (self.promotions, self.upsets):
            self.whole_since = now()
        self.promotions, self.upsets, self.settled_at = promotions, upsets, now()

    def await_counted_replicas(self) -> None:
        for _ in range(3):
            time.sleep(max(0, self.whole_since + COUNTED_AFTER - now()) / SECOND)
            self.settle()
            if now() >= self.whole_since + COUNTED_AFTER:
                return
        raise Refused("the servers keep giving each other up")

    def replicas_of(self, primary: Server) -> list[Server]:
        return [server for server in self.servers if server != primary and server.follows(primary)]

    def fail_over(self, random: Random) -> str:
        """Deposes a primary, and says how."""
        raise NotImplementedError

    def take_out(self, server: Server, random: Random, until: Callable[[], object]) -> str:
        how = random.choice(("kill", "freeze"))
        self.stage.order_servers([server], how)
        wait_until(until)
        self.stage.order_servers([server], "restart" if how == "kill" else "thaw")
        return how

    def close(self) -> None:
        for seat in self.seats:
            seat.close()
        self.stage.close()


class Quorum(Site):
    scheme = "redis+quorum"

    def draw_shape(self, random: Random) -> Shape:
        return Shape(independent=random.choice((3, 5)))


class Replicas(Site):
    """One floating address, which is each worker's only proxy."""

    def draw_shape(self, random: Random) -> Shape:
        return Shape(replicas=1)

    def reached(self) -> list[Server]:
        return self.servers[:1]

    def fail_over(self, random: Random) -> str:
        lag_s = 1 if random.random() < 0.15 else random.uniform(0, 0.15)
        return self.switch(random, lag_s, stranded=0, undecided=random.randrange(SEATS))

    def switch(self, random: Random, lag_s: float, stranded: int, undecided: int) -> str:
        """The address follows the promotion after `lag_s`. The stranded and the undecided keep
        their connections to the old primary, and the stranded can make no others."""
        old, new = self.primaries[0], self.replicas_of(self.primaries[0])[0]
        proxies = [seat.proxies[0] for seat in self.seats]
        random.shuffle(proxies)
        promoted_at = now()
        new.ask("REPLICAOF", "NO", "ONE")
        time.sleep(lag_s)
        self.stage.order_proxies(proxies[:stranded], "refuse", True)
        self.stage.order_proxies(proxies, "retarget", new.port)
        replica_given_up = now() - promoted_at >= WATCHDOG_MS * MILLISECOND // 3
        self.stage.order_proxies(proxies[stranded + undecided :], "cut")
        time.sleep(2 if stranded else random.uniform(0.3, 1.5))
        old.ask("REPLICAOF", "127.0.0.1", new.port)
        if replica_given_up:
            self.history.breaches.append(Span(TWO_PRIMARIES, promoted_at, now()))
        for server in self.servers:
            server.ask("CONFIG", "REWRITE")
        self.stage.order_proxies(proxies, "refuse", False)
        return f"with {stranded + undecided} workers left behind"


class Sentinel(Site):
    scheme = "redis+sentinel"
    path = f"/{SERVICE}"

    def draw_shape(self, random: Random) -> Shape:
        return Shape(replicas=random.choice((1, 2)), sentinels=3)

    def named(self) -> set[int]:
        question = ("SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE)
        return {int(sentinel.ask(*question)[1]) for sentinel in self.sentinels}

    def is_whole(self) -> bool:
        for sentinel in self.sentinels:
            # Spares waits of 8 to 30 s.
            sentinel.ask("SENTINEL", "DEBUG", *["info-period", "300", "publish-period", "300"])
            sentinel.ask("SENTINEL", "DEBUG", "tilt-period", 1000)
            seen = sentinel.ask("SENTINEL", "MASTER", SERVICE)
            seen += sentinel.ask("SENTINEL", "REPLICAS", SERVICE)
            if {b for a, b in itertools.pairwise(seen) if a == "flags"} != {"master", "slave"}:
                return False
        return super().is_whole() and self.named() == {self.primaries[0].port}

    def fail_over(self, random: Random) -> str:
        old = self.primaries[0]

        def is_deposed() -> bool:
            return old.port not in self.named() and not self.replicas_of(old)

        if random.random() < 0.7:
            return "by " + self.take_out(old, random, is_deposed)
        wait_until(lambda: random.choice(self.sentinels).ask("SENTINEL", "FAILOVER", SERVICE))
        wait_until(is_deposed)
        return "on request"


class Cluster(Site):
    scheme = "redis+cluster"

    def draw_shape(self, random: Random) -> Shape:
        return Shape(replicas=1, shards=3)

    def is_whole(self) -> bool:
        return (
            super().is_whole()
            and all("cluster_state:ok" in s.ask("CLUSTER", "INFO")[0] for s in self.servers)
            and not any("fail" in s.ask("CLUSTER", "NODES")[0] for s in self.servers)
            and len({tuple(server.ask("CLUSTER", "SLOTS")) for server in self.servers}) == 1
        )

    def fail_over(self, random: Random) -> str:
        old = random.choice(self.primaries)
        heir = self.replicas_of(old)[0]
        if random.random() < 0.6:
            return "by " + self.take_out(old, random, heir.is_primary)
        heir.ask("CLUSTER", "FAILOVER")
        wait_until(heir.is_primary, 6)
        return "on request"

    def reshard(self, random: Random) -> str:
        slot = int(self.servers[0].ask("CLUSTER", "KEYSLOT", random.randrange(TAGS))[0])
        source = next(server for server in self.primaries if owns(server, slot))
        target = random.choice([server for server in self.primaries if server != source])
        source_id, target_id = (server.ask("CLUSTER", "MYID")[0] for server in (source, target))
        try:
            target.ask("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
            source.ask("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
            time.sleep(random.uniform(0, 0.3))
            while keys := source.ask("CLUSTER", "GETKEYSINSLOT", slot, 8):
                source.ask("MIGRATE", "127.0.0.1", target.port, "", 0, 20000, "KEYS", *keys)
            time.sleep(random.uniform(0, 0.3))
            for server in (target, source):
                server.ask("CLUSTER", "SETSLOT", slot, "NODE", target_id)
        finally:
            for server in filter(Server.is_primary, self.servers):
                server.ask("CLUSTER", "SETSLOT", slot, "STABLE")
        return f"slot {slot} from s{source.index} to s{target.index}"


def owns(node: Server, slot: int) -> bool:
    line = next(line for line in node.ask("CLUSTER", "NODES")[0].splitlines() if "myself" in line)
    ranges = [word.split("-") for word in line.split()[8:] if word[0] != "["]
    return any(int(ends[0]) <= slot <= int(ends[-1]) for ends in ranges)


TOPOLOGIES: dict[str, type[Site]] = {
    "single": Site,
    "replicas": Replicas,
    "sentinel": Sentinel,
    "cluster": Cluster,
    "redlock": Quorum,
}
