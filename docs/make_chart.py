"""Prints docs/performance.svg from the first table of docs/performance.md."""

import re
import sys
from html import escape
from pathlib import Path

SERIES = {"NumPy": "#4477aa", "--native": "#ee7733"}
LEFT, TOP, UNIT, BAR, ROW = 290, 52, 120, 12, 34


def one_thread_figures() -> dict[str, list[float | None]]:
    text = Path(__file__).with_name("performance.md").read_text("utf-8")
    table = re.findall(r"(?:^\|.*\n)+", text, re.MULTILINE)[0]
    rows = [[cell.strip() for cell in line.split("|")[1:]] for line in table.splitlines()[2:]]
    return {row[0]: [float(cell) if cell else None for cell in row[1 : 1 + len(SERIES)]] for row in rows}


def chart() -> str:
    figures = one_thread_figures()
    longest = max(ratio or 0 for ratios in figures.values() for ratio in ratios)
    width, bottom = LEFT + round(UNIT * longest) + 60, TOP + ROW * len(figures)
    legend = " ".join(f'<tspan fill="{colour}">■ {name}</tspan>' for name, colour in SERIES.items())
    parts = [
        f'<rect width="{width}" height="{bottom}" fill="white"/>',
        f'<text x="10" y="20">Time on one thread; lower is better. {legend}</text>',
        f'<path d="M{LEFT + UNIT} {TOP - 8}V{bottom}" stroke="#bbb"/>',
        f'<text x="{LEFT + UNIT}" y="{TOP - 12}" text-anchor="middle">ONNX Runtime = 1</text>',
    ]
    for row, (model, ratios) in enumerate(figures.items()):
        top = TOP + ROW * row
        parts.append(f'<text x="{LEFT - 8}" y="{top + BAR}" text-anchor="end">{escape(model)}</text>')
        for index, (ratio, colour) in enumerate(zip(ratios, SERIES.values(), strict=True)):
            if ratio is None:
                continue
            y, length = top + index * (BAR + 1), round(UNIT * ratio)
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{length}" height="{BAR}" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + 4}" y="{y + BAR - 2}" font-size="10" fill="white">{ratio:.2f}</text>')
    attributes = f'viewBox="0 0 {width} {bottom}" width="{width}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {attributes}>', *parts, "</svg>\n"])


if __name__ == "__main__":
    sys.stdout.buffer.write(chart().encode())
