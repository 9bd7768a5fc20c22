"""Draws the comparison as bars, in SVG."""

from html import escape
from pathlib import Path

WIDTH, LEFT, BAR, ROW, TOP = 760, 210, 380, 50, 44
OURS, THEIRS, INK = "#2a6fb0", "#a9adb3", "#222"


def write_plot(path: Path, rows: list[tuple[str, float, float]]) -> None:
    """Each row is a title, and the rates of braid and llama.cpp. One scale serves all rows."""
    height, scale = TOP + ROW * len(rows), BAR / max(max(rates) for _, *rates in rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" '
        f'font-size="13" fill="{INK}">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        '<text x="12" y="24" font-size="15" font-weight="bold">Tokens a second, on random weights</text>',
    ]
    for index, (title, ours, theirs) in enumerate(rows):
        top = TOP + ROW * index
        parts.append(f'<text x="12" y="{top + 22}">{escape(title)}</text>')
        for y, rate, colour, label in (
            (top, ours, OURS, f"braid {ours:.0f} ({ours / theirs:.1f}×)"),
            (top + 19, theirs, THEIRS, f"llama.cpp {theirs:.0f}"),
        ):
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{rate * scale:.1f}" height="17" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + rate * scale + 6:.1f}" y="{y + 13}">{label}</text>')
    path.write_text("\n".join([*parts, "</svg>\n"]), encoding="utf-8")
