"""Rewrites the measured parts of doc/performance.md, and its chart."""

import re
from collections.abc import Sequence
from pathlib import Path

import tables
from chart import chart
from model import Outcome

PAGE = Path(__file__).resolve().parents[4] / "doc/performance.md"


def _fill(text: str, marker: str, body: str) -> str:
    begin, end = f"<!-- bench:{marker} -->\n", f"<!-- /bench:{marker} -->"
    text, count = re.subn(
        f"{begin}.*?{end}", lambda _: f"{begin}{body}{end}", text, flags=re.DOTALL
    )
    if count != 1:
        raise SystemExit(f"{PAGE} needs one pair of markers for '{marker}'")
    return text


def write(groups: dict[str, Sequence[Outcome]], conditions: str) -> None:
    """Groups that are not given keep their tables. The conditions are those of the core group."""
    text = PAGE.read_text(encoding="utf-8")
    for group, outcomes in groups.items():
        text = _fill(text, group, tables.summary(outcomes))
    if core := groups.get("core"):
        text = _fill(text, "contenders", tables.contenders(core))
        text = _fill(text, "conditions", conditions)
        PAGE.with_suffix(".svg").write_text(chart(core), encoding="utf-8")
    PAGE.write_text(text, encoding="utf-8")
