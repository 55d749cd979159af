"""What happened at one site."""

from dataclasses import dataclass, field
from typing import NamedTuple

from journal import Journal


class Span(NamedTuple):
    what: str
    start: int
    end: int

    def touches(self, start: int, end: int) -> bool:
        return self.start <= end and start <= self.end


@dataclass
class History:
    journals: list[Journal] = field(default_factory=list)
    faults: list[Span] = field(default_factory=list)
    breaches: list[Span] = field(default_factory=list)  # of the stated assumptions
    amnesias: list[Span] = field(default_factory=list)  # a server forgot what it had
    failures: list[str] = field(default_factory=list)  # that the driver saw for itself
