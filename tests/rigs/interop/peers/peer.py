"""redis-py's Lock. See ../peer.h."""

import sys
import time
from functools import cache
from pathlib import Path

import redis
from redis.lock import Lock

LEASE_SECONDS = int(sys.argv[1]) / 1000
CLIENT = redis.Redis(host="127.0.0.1", port=int(sys.argv[2]))


@cache
def lock_named(name: str) -> Lock:
    return CLIENT.lock(name, timeout=LEASE_SECONDS, sleep=0.001)


def count(lock: Lock, file: Path) -> int:
    cycles = 0
    while not Path(f"{file}.stop").exists():
        with lock:
            value = int(file.read_text())
            time.sleep(0.001)
            file.write_text(str(value + 1))
        time.sleep(0.001)
        cycles += 1
    return cycles


def serve(verb: str, _kind: str, name: str, file: str = "") -> object:
    lock = lock_named(name)
    if verb == "count":
        return count(lock, Path(file))
    if verb != "unlock":
        return "locked" if lock.acquire(blocking=verb == "lock") else "busy"
    try:
        lock.release()
    except redis.exceptions.LockNotOwnedError:
        return "lost"
    return "unlocked"


print("ready", flush=True)
for line in sys.stdin:
    print(serve(*line.split()), flush=True)
