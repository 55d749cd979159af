"""Asking one of the stage's servers, over its Unix socket and so past every proxy."""

import socket
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

PATIENCE_S = 20


class Refused(OSError):
    """The server answered with an error, or hung up."""


def read_reply(stream: BinaryIO) -> list[str]:
    line = stream.readline().decode().rstrip()
    kind, rest = line[:1], line[1:]
    if kind in ("", "-"):
        raise Refused(rest)
    if kind == "*":
        return [leaf for _ in range(int(rest)) for leaf in read_reply(stream)]
    if kind == "$":
        return [] if rest == "-1" else [stream.read(int(rest) + 2)[:-2].decode(errors="replace")]
    return [rest]


@dataclass(frozen=True)
class Server:
    index: int
    port: int
    path: str

    def ask(self, *words: str | int) -> list[str]:
        """The leaves of its reply."""
        request = f"*{len(words)}\r\n" + "".join(f"${len(str(w))}\r\n{w}\r\n" for w in words)
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(PATIENCE_S)
            connection.connect(self.path)
            connection.sendall(request.encode())
            with connection.makefile("rb") as stream:
                return read_reply(stream)

    def log(self) -> str:
        return Path(self.path).with_name("server.log").read_text(errors="replace")

    def replication(self) -> dict[str, str]:
        lines = self.ask("INFO", "replication")[0].splitlines()
        return dict(line.split(":", 1) for line in lines if ":" in line)

    def is_primary(self) -> bool:
        return self.replication()["role"] == "master"

    def follows(self, primary: "Server") -> bool:
        return self.replication().get("master_port") == str(primary.port)
