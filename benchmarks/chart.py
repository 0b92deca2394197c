"""The README's chart: Striate's speed-up on each network, as SVG."""

import math
from collections.abc import Iterator

from benchmarks.report import Row

LABELS, PANEL, GAP, TOP, ROW = 84, 220, 36, 62, 28
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .note { font-size: 12px; fill: #59636e }
.faster { fill: #2563c9 } .slower { fill: #9aa4b1 } line { stroke: #1f2328; stroke-dasharray: 3 3 }
"""


def _panel(left: int, title: str, note: str, rows: list[Row], longest: float) -> Iterator[str]:
    scale, bottom = (PANEL - 44) / longest, TOP + ROW * len(rows)
    yield f'<text class="title" x="{left}" y="26">{title}</text>'
    yield f'<text class="note" x="{left}" y="44">{note}</text>'
    for number, row in enumerate(rows):
        ratio, y = float(row["speed-up"]), TOP + ROW * number
        kind = "faster" if ratio >= 1 else "slower"
        yield f'<rect class="{kind}" x="{left}" y="{y}" width="{ratio * scale:.1f}" height="18" rx="2"/>'
        rounded_down = math.floor(ratio * 10) / 10
        yield f'<text x="{left + max(ratio, 1) * scale + 6:.1f}" y="{y + 14}">{rounded_down}&#215;</text>'
    yield f'<line x1="{left + scale:.1f}" x2="{left + scale:.1f}" y1="{TOP - 6}" y2="{bottom - 4}"/>'


def speed_chart(training: list[Row], inference: list[Row], caption: str) -> str:
    runtimes = "against ONNX Runtime or OpenVINO"
    panels = [
        ("Training step", "against PyTorch", training),
        ("Predicting one sample", runtimes, [row for row in inference if row["batch"] == 1]),
        ("Predicting a batch", runtimes, [row for row in inference if row["batch"] != 1]),
    ]
    width, height = LABELS + len(panels) * (PANEL + GAP) - GAP + 16, TOP + ROW * len(training) + 34
    longest = max(1, *(float(row["speed-up"]) for row in training + inference))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        f"<title>How many times faster Striate is than its peers</title><style>{STYLE}</style>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
    ]
    for number, row in enumerate(training):
        parts.append(f'<text x="{LABELS - 8}" y="{TOP + ROW * number + 14}" text-anchor="end">')
        parts[-1] += f"{row['network']}</text>"
    for number, panel in enumerate(panels):
        parts += _panel(LABELS + number * (PANEL + GAP), *panel, longest)
    note = f"The dashed line is the fastest peer. {caption}"
    return "\n".join([*parts, f'<text class="note" x="{LABELS}" y="{height - 14}">{note}</text>', "</svg>\n"])
