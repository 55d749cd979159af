"""The core workloads as an SVG bar chart."""

from collections.abc import Sequence
from html import escape

from model import FLOOR, LATCHKEY, Outcome
from tables import number
from verdict import median

COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE = 3, 320, 112, 122, 18
COLOURS = {LATCHKEY: "#1f6feb", FLOOR: "#d0d7de"}
PEER_COLOUR = "#6e7781"


def _panel(outcome: Outcome) -> str:
    rates = {label: median(samples, "rate") for label, samples in outcome.samples.items()}
    parts = [f'<text font-weight="bold">{escape(outcome.title)}</text>']
    for row, (label, rate) in enumerate(rates.items(), 1):
        y, width = row * LINE, BAR_WIDTH * rate / max(rates.values())
        parts.append(
            f'<text x="{LABEL_WIDTH - 6}" y="{y}" text-anchor="end">{escape(label)}</text>'
            f'<rect x="{LABEL_WIDTH}" y="{y - 11}" width="{width:.1f}" height="13"'
            f' fill="{COLOURS.get(label, PEER_COLOUR)}"/>'
            f'<text x="{LABEL_WIDTH + width + 4:.1f}" y="{y}">{number(rate)}</text>'
        )
    return "\n".join(parts)


def chart(outcomes: Sequence[Outcome]) -> str:
    """A panel for each workload, each to its own scale."""
    panel_height = (max(len(outcome.samples) for outcome in outcomes) + 2) * LINE
    width, height = COLUMNS * PANEL_WIDTH, -(-len(outcomes) // COLUMNS) * panel_height + 2 * LINE
    panels = "".join(
        f'<g transform="translate({12 + index % COLUMNS * PANEL_WIDTH},'
        f'{3 * LINE + index // COLUMNS * panel_height})">\n{_panel(outcome)}\n</g>\n'
        for index, outcome in enumerate(outcomes)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
        ' font-family="sans-serif" font-size="12" fill="#1f2328">\n'
        '<rect width="100%" height="100%" fill="white"/>\n'
        '<text x="12" y="22" font-size="14">Lock and unlock cycles a second; longer is better.'
        f" Each panel has its own scale.</text>\n{panels}</svg>\n"
    )
