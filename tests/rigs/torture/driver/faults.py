"""The faults. Each strikes, lasts a while, undoes itself, and says what it did. They come in three
strands that run side by side: of clients, of links and of servers."""

import contextlib
import signal
import time
from collections.abc import Callable
from functools import partial
from random import Random
from typing import NamedTuple

from history import Span
from journal import now
from server import PATIENCE_S, Refused, Server
from sites import Cluster, Quorum, Replicas, Site

# From tests/harness/proxy.h.
DIRECTIONS = {"requests": 1, "replies": 2, "both ways": 3}
MISHAPS = {"request dropped": 1, "reply dropped": 2, "request cut": 3, "reply cut": 4, "late": 5}


def last(random: Random, longest_s: float) -> None:
    time.sleep(longest_s * random.random() ** 2)


def kill_client(site: Site, random: Random) -> str:
    seat = random.choice(site.seats)
    seat.kill(PATIENCE_S)
    site.fill(seat, random)
    return seat.name


def freeze_client(site: Site, random: Random) -> str:
    seat = random.choice(site.seats)
    seat.signal(signal.SIGSTOP)
    last(random, 2)
    seat.signal(signal.SIGCONT)
    return seat.name


def step_client_clock(site: Site, random: Random) -> str:
    seat, seconds = random.choice(site.seats), random.choice((-86400, -5, 0, 5, 86400))
    seat.shift_clock(seconds)
    return f"{seat.name} to {seconds:+} s"


def some_links(site: Site, random: Random) -> tuple[str, list[int]]:
    """All of one worker's, or some of them."""
    seat = random.choice(site.seats)
    count = random.choice((len(seat.proxies), random.randint(1, len(seat.proxies))))
    chosen = sorted(random.sample(range(len(seat.proxies)), count))
    return f"{seat.name} to {names([site.reached()[i] for i in chosen])}", [
        seat.proxies[i] for i in chosen
    ]


def impair(site: Site, random: Random, verb: str, value: int, longest_s: float) -> str:
    name, proxies = some_links(site, random)
    site.stage.order_proxies(proxies, verb, value)
    if verb == "refuse":
        site.stage.order_proxies(proxies, "cut")
    last(random, longest_s)
    site.stage.order_proxies(proxies, verb, 0)
    return name


def cut_link(site: Site, random: Random) -> str:
    return impair(site, random, "refuse", True, 1)


def silence_link(site: Site, random: Random) -> str:
    direction = random.choice(list(DIRECTIONS))
    return f"{impair(site, random, 'blackhole', DIRECTIONS[direction], 2)}, {direction}"


def delay_link(site: Site, random: Random) -> str:
    direction, delay_ms = random.choice(("requests", "replies")), random.randint(5, 250)
    return f"{impair(site, random, f'delay-{direction}', delay_ms, 2)}, {direction} {delay_ms} ms"


def drop_messages(site: Site, random: Random) -> str:
    return impair(site, random, "drop-messages", True, 1)


def spoil_request(site: Site, random: Random) -> str:
    (name, proxies), mishap = some_links(site, random), random.choice(list(MISHAPS))
    site.stage.order_proxies(proxies, "arm", MISHAPS[mishap])
    time.sleep(random.uniform(0.4, 1) if mishap == "late" else 0.1)
    site.stage.order_proxies(proxies, "arm", 0)
    site.stage.order_proxies(proxies, "deliver")
    return f"{name}, {mishap}"


def names(servers: list[Server]) -> str:
    return "+".join(f"s{server.index}" for server in servers)


def some_servers(site: Site, random: Random) -> list[Server]:
    if isinstance(site, Quorum):
        return random.sample(site.servers, random.choice((1, 1, 2, len(site.servers))))
    return [random.choice(random.choice((site.primaries, site.stage.servers)))]


def restart(site: Site, random: Random, old_data: bool) -> str:
    servers = some_servers(site, random)
    for server in servers:
        if old_data and server not in site.sentinels:
            server.ask("SAVE")
    time.sleep(random.uniform(0, 0.5) if old_data else 0)
    start = now()
    site.stage.order_servers(servers, "kill")
    last(random, 0.6)
    site.stage.order_servers(servers, "restart", old_data)
    site.history.amnesias.append(Span("restart", start, now()))
    site.settle()
    site.whole_since = now()
    return names(servers)


def restart_empty(site: Site, random: Random) -> str:
    return restart(site, random, old_data=False)


def restart_with_old_data(site: Site, random: Random) -> str:
    return restart(site, random, old_data=True)


def freeze_server(site: Site, random: Random) -> str:
    servers = some_servers(site, random)
    site.stage.order_servers(servers, "freeze")
    last(random, 1.5 if site.shape.independent else 0.5)
    site.stage.order_servers(servers, "thaw")
    return names(servers)


def flush_functions(site: Site, random: Random) -> str:
    server = random.choice(site.primaries)
    server.ask("FUNCTION", "FLUSH")
    return names([server])


def lose_keys(site: Site, random: Random) -> str:
    server, start = random.choice(site.primaries), now()
    if random.random() < 0.5:
        server.ask("FLUSHALL")
    else:
        for key in server.ask("KEYS", "*")[::3][:20]:
            with contextlib.suppress(Refused):
                server.ask("DEL", key)
    site.history.amnesias.append(Span("keys lost", start, now()))
    return names([server])


def fill_memory(site: Site, random: Random) -> str:
    server = random.choice(site.primaries)
    server.ask("CONFIG", "SET", "maxmemory", 1)
    last(random, 0.6)
    server.ask("CONFIG", "SET", "maxmemory", 0)
    return names([server])


def shift_clocks(site: Site, seconds: int) -> None:
    site.clock_shift += seconds
    site.stage.order_servers(site.servers, "shift", site.clock_shift)


def step_clocks_back(site: Site, random: Random) -> str:
    shift_clocks(site, -1)
    time.sleep(1.1)  # tokens survive a restart or a move only once the clock has passed them
    return "1 s"


def step_clocks_forward(site: Site, random: Random) -> str:
    seconds = random.choice((2, 45))
    shift_clocks(site, seconds)
    return f"{seconds} s"


def depose(site: Site, way: Callable[[], str]) -> str:
    site.await_counted_replicas()
    how = way()
    site.settle(staged_failovers=1)
    return how


def fail_over(site: Site, random: Random) -> str:
    return depose(site, lambda: site.fail_over(random))


def strand_clients(site: Site, random: Random) -> str:
    assert isinstance(site, Replicas)
    return depose(site, partial(site.switch, random, 0, stranded=2, undecided=0))


def reshard(site: Site, random: Random) -> str:
    assert isinstance(site, Cluster)
    return site.reshard(random)


Fault = Callable[[Site, Random], str]


class Mix(NamedTuple):
    """Each strand's faults, with their weights."""

    clients: dict[Fault, int]
    links: dict[Fault, int]
    servers: dict[Fault, int]


CLOCK_STEPS: dict[Fault, int] = {step_clocks_back: 2, step_clocks_forward: 2}


def every_fault(topology: str, own_clocks: bool) -> Mix:
    servers: dict[Fault, int] = {
        restart_empty: 3,
        restart_with_old_data: 3,
        freeze_server: 3,
        flush_functions: 3,
        lose_keys: 4,
        fill_memory: 2,
    }
    if own_clocks:
        servers |= CLOCK_STEPS
    if topology in ("replicas", "sentinel", "cluster"):
        servers[fail_over] = 5
    if topology == "replicas":
        servers[strand_clients] = 3
    if topology == "cluster":
        servers[reshard] = 8
    return Mix(
        clients={kill_client: 2, freeze_client: 3, step_client_clock: 1},
        links={cut_link: 2, silence_link: 3, delay_link: 2, drop_messages: 1, spoil_request: 4},
        servers=servers,
    )
