"""The benchmark's worker for redis-py. See ../../README.md for the protocol."""

import json
import math
import mmap
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import redis

BUCKETS = 640
SLOT_WORDS = 16


@dataclass
class Tally:
    cycles: int = 0
    changes: int = 0
    violations: int = 0
    waits: list[int] = field(default_factory=lambda: [0] * BUCKETS)


def run_lane(
    job: dict[str, str], client: redis.Redis, board: memoryview, me: int, end: int
) -> Tally:
    names, work = job["names"], int(job["work_us"]) * 1000
    owner = 0 if names in ("shared", "unguarded") else me * SLOT_WORDS
    last_owner = owner + 1
    tally, over = Tally(), False
    while not over:
        turn = tally.cycles if names == "fresh" else 0
        lock = client.lock(f"{job['name']}:{0 if names == 'shared' else me}:{turn}", 30, 0.001)
        asked = time.monotonic_ns()
        with lock:
            granted = time.monotonic_ns()
            over = granted >= end
            tally.violations += board[owner] != 0
            tally.changes += not over and board[last_owner] != me
            board[owner] = board[last_owner] = me
            while work and time.monotonic_ns() < granted + work:
                pass
            tally.waits[min(int(16 * math.log2(granted - asked + 1)), BUCKETS - 1)] += 1
            tally.violations += board[owner] != me
            board[owner] = 0
        tally.cycles += not over
    return tally


def run(job: dict[str, str], client: redis.Redis) -> dict[str, int | list[int]]:
    with open(job["board"], "r+b") as file:
        board = memoryview(mmap.mmap(file.fileno(), 0)).cast("i")
    lanes = int(job["lanes"])
    first = int(job["first"]) * lanes + 1
    print("ready", flush=True)
    end = int(input().removeprefix("go "))
    with ThreadPoolExecutor(lanes) as pool:
        ids = range(first, first + lanes)
        tallies = list(pool.map(lambda me: run_lane(job, client, board, me, end), ids))
    return {
        "cycles": [tally.cycles for tally in tallies],
        "waits": [sum(counts) for counts in zip(*(tally.waits for tally in tallies))],
        "changes": sum(tally.changes for tally in tallies),
        "violations": sum(tally.violations for tally in tallies),
    }


def main() -> None:
    print(f"{redis.__version__} with hiredis, retries every 1 ms, no renewal", flush=True)
    client = None
    for line in sys.stdin:
        job = dict(word.split("=", 1) for word in line.split())
        client = client or redis.Redis("127.0.0.1", int(job["port"]))
        print(json.dumps(run(job, client)), flush=True)


main()
