"""A private deployment of Redis, run by bench-stage, and what its servers have been doing."""

import json
import os
import signal
import socket
import time
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from child import PATIENCE_SECONDS, Child
from model import RunFailed, SiteName

SLOW_CALL_US = 500


@dataclass(frozen=True)
class Usage:
    cpu_us: float
    reads: int  # from clients' sockets, of which this question was one
    memory: int


def _read_reply(stream: BufferedIOBase) -> Any:
    line = stream.readline().decode()
    kind, rest = line[:1], line[1:].strip()
    if kind in ("", "-"):
        raise RunFailed(f"Redis: {rest or 'connection closed'}")
    if kind == "*":
        return [_read_reply(stream) for _ in range(int(rest))]
    if kind == "$" and rest != "-1":
        return stream.read(int(rest) + 2)[:-2].decode(errors="replace")
    return rest


class Server:
    def __init__(self, path: str, pid: int) -> None:
        self.pid = pid
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE_SECONDS)
            connection.connect(path)
            self._stream = connection.makefile("rwb")  # keeps the connection open

    def call(self, command: str) -> Any:
        self._stream.write(f"{command}\r\n".encode())
        self._stream.flush()
        return _read_reply(self._stream)

    def info(self) -> dict[str, str]:
        return dict(line.split(":", 1) for line in self.call("INFO").splitlines() if ":" in line)

    def usage(self) -> Usage:
        info = self.info()
        cpu_seconds = float(info["used_cpu_sys"]) + float(info["used_cpu_user"])
        return Usage(
            cpu_seconds * 1e6, int(info["total_reads_processed"]), int(info["used_memory"])
        )

    def start_watch(self) -> Usage:
        self.call(f"CONFIG SET slowlog-log-slower-than {SLOW_CALL_US} slowlog-max-len 100000")
        self.call("SLOWLOG RESET")
        return self.usage()

    def longest_call_us(self) -> int:
        """Of the functions and scripts since start_watch(); 0 if none took SLOW_CALL_US."""
        entries = self.call("SLOWLOG GET -1")
        calls = (entry for entry in entries if entry[3][0].upper().startswith(("FCALL", "EVAL")))
        return max((int(call[2]) for call in calls), default=0)


class Site:
    def __init__(self, build: Path, name: SiteName) -> None:
        self._stage = Child(f"the {name} site", (str(build / "tests/rigs/bench/bench-stage"), name))
        layout = json.loads(self._stage.hear())
        self._url: str = layout["url"]
        self.port: int = layout["port"]
        self.servers = [Server(path, pid) for path, pid in layout["servers"]]
        self._sentinels = [Server(path, pid) for path, pid in layout["sentinels"]]
        self._frozen: list[Server] = []

    def close(self) -> None:
        self._stage.close()

    def url(self, *settings: str) -> str:
        address, _, given = self._url.partition("?")
        query = "&".join(filter(None, (*given.split("&"), *settings)))
        return f"{address}?{query}" if query else address

    def version(self) -> str:
        return self.servers[0].info()["redis_version"]

    def running(self) -> list[Server]:
        return [server for server in self.servers if server not in self._frozen]

    def freeze(self, count: int) -> None:
        self._frozen = self.servers[-count:]
        for server in self._frozen:
            os.kill(server.pid, signal.SIGSTOP)

    def crash_primary(self) -> None:
        os.kill(self.servers[0].pid, signal.SIGKILL)

    def await_new_primary(self) -> None:
        """Returns as soon as any sentinel names another primary than the first."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        question = "SENTINEL GET-MASTER-ADDR-BY-NAME locks"
        while all(int(each.call(question)[1]) == self.port for each in self._sentinels):
            if time.monotonic() > deadline:
                raise RunFailed("the sentinels named no new primary")
            time.sleep(0.002)
