"""Runs the checker on a history, and sets apart what followed from a broken assumption."""

import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from history import History, Span
from journal import MILLISECOND, Family
from sites import WATCHDOG_MS

# Nothing excuses a late call, a wrong result, a revived hold or a lack of progress.
RESTS_ON_ASSUMPTIONS = {"exclusion", "unseen", "capacity", "token", "queue", "latch"}


class Violation(NamedTuple):
    promise: str
    family: int
    name: int
    start: int
    end: int
    culprits: tuple[int, int]  # their records' `began`


@dataclass
class Verdict:
    strict: bool  # nothing is set apart
    counts: Counter[str] = field(default_factory=Counter)
    violations: list[Violation] = field(default_factory=list)
    set_apart: Counter[str] = field(default_factory=Counter)  # by the assumption that was broken

    def weigh(self, violation: Violation, history: History) -> None:
        # A thread can be given a mutex under a claim that its process made before it asked.
        shared = violation.family <= Family.STRIPED and violation.promise != "latch"
        start = violation.start - (WATCHDOG_MS * MILLISECOND if shared else 0)

        def touching(spans: list[Span]) -> list[str]:
            return [span.what for span in spans if span.touches(start, violation.end)]

        if violation.promise == "latch" and touching(history.amnesias):
            return  # a latch that is not armed is open
        breaches = touching(history.breaches)
        if breaches and violation.promise in RESTS_ON_ASSUMPTIONS and not self.strict:
            self.set_apart[breaches[0]] += 1
        else:
            self.violations.append(violation)


def judge(build: Path, history: History, timeout_ms: int, strict: bool = False) -> Verdict:
    descriptors = [journal.file.fileno() for journal in history.journals]
    command = [str(build / "tests/torture-checker"), str(timeout_ms)]
    command += [f"/dev/fd/{descriptor}" for descriptor in descriptors]
    output = subprocess.check_output(command, pass_fds=descriptors, text=True)
    verdict = Verdict(strict)
    for kind, what, *numbers in map(str.split, output.splitlines()):
        if kind == "count":
            verdict.counts[what] = int(numbers[0])
        else:
            family, name, start, end, one, other = map(int, numbers)
            verdict.weigh(Violation(what, family, name, start, end, (one, other)), history)
    verdict.violations.sort(key=lambda violation: violation.end)
    return verdict
