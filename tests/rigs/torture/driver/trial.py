"""One site's run: start, faults, healing, and the last looks."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from typing import NamedTuple

from faults import CLOCK_STEPS, Fault, Mix
from history import History, Span
from journal import SECOND, now
from server import PATIENCE_S, Refused
from sites import TOPOLOGIES, Site, wait_until

# The mean pause between two faults of a strand, in seconds.
CLIENT_PAUSE, LINK_PAUSE, SERVER_PAUSE = 1.0, 0.4, 1.0

interrupted = threading.Event()


class Trial(NamedTuple):
    topology: str
    seed: str
    mix: Mix
    seconds: float


def strike(
    site: Site, faults: dict[Fault, int], seed: str, pause_s: float, end: int, settles: bool = False
) -> None:
    draws = Random(seed)
    while faults and not interrupted.wait(draws.uniform(0, 2 * pause_s)) and now() < end:
        fault = draws.choices(list(faults), list(faults.values()))[0]
        # Its own generator, so that how one fault goes does not change which come after it.
        random, start = Random(draws.getrandbits(64)), now()
        if settles:
            site.settle()
        # A server refuses an order if it has just been deposed, which settle() then notices.
        with contextlib.suppress(Refused):
            what = f"{fault.__name__} {fault(site, random)}"
            site.history.faults.append(Span(what, start, now()))


def leftovers(site: Site) -> list[str]:
    return [key for server in site.servers for key in server.ask("KEYS", "*")]


def heal_and_finish(site: Site) -> None:
    site.settle()
    for seat in site.seats:
        seat.wind_up()
    for seat in site.seats:
        seat.await_idle(3 * PATIENCE_S)
    site.settle()
    # While the workers live, so that a claim which one of them still renews would show.
    if not wait_until(lambda: not leftovers(site), PATIENCE_S):
        site.history.failures.append(f"left in Redis: {sorted(leftovers(site))[:10]}")
    for seat in site.seats:
        seat.dismiss(PATIENCE_S)


def run_one(build: Path, trial: Trial) -> History:
    history, random, mix = History(), Random(trial.seed), trial.mix
    own_clocks = any(fault in CLOCK_STEPS for fault in mix.servers)
    site = TOPOLOGIES[trial.topology](build, random, history, own_clocks)
    with contextlib.closing(site), ThreadPoolExecutor() as pool:
        site.settle()
        for seat in site.seats:
            site.fill(seat, random)
        seed, end = trial.seed, now() + int(trial.seconds * SECOND)
        strands = [
            pool.submit(strike, site, mix.links, f"{seed} links", LINK_PAUSE, end),
            pool.submit(strike, site, mix.servers, f"{seed} servers", SERVER_PAUSE, end, True),
        ]
        # On this thread, because a worker dies with the thread that started it.
        strike(site, mix.clients, f"{seed} clients", CLIENT_PAUSE, end)
        try:
            for strand in strands:
                strand.result()
            if not interrupted.is_set():
                heal_and_finish(site)
        except (OSError, RuntimeError) as error:
            history.failures.append(f"the run broke off: {error!r}")
    return history


def run(build: Path, trials: list[Trial]) -> list[History]:
    with ThreadPoolExecutor(len(trials)) as pool:
        return list(pool.map(lambda trial: run_one(build, trial), trials))
