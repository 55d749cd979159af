"""A child process that answers a line with a line."""

import select
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from model import RunFailed

PATIENCE_SECONDS = 60


class Child:
    def __init__(self, label: str, command: Sequence[str]) -> None:
        self.label = label
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        assert self.process.stdin and self.process.stdout
        self._input, self._output = self.process.stdin, self.process.stdout

    def tell(self, line: str) -> None:
        with suppress(BrokenPipeError):  # the next hear() reports it
            print(line, file=self._input, flush=True)

    def hear(self, after_seconds: float = 0) -> str:
        if not select.select([self._output], [], [], after_seconds + PATIENCE_SECONDS)[0]:
            raise RunFailed(f"{self.label} gave no answer in {PATIENCE_SECONDS} s")
        line: str = self._output.readline()
        if not line:
            raise RunFailed(f"{self.label} ended with status {self.process.wait()}")
        return line.strip()

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._input.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._output.close()
