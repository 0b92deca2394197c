"""The README's chart: Striate's speed-up on each network, as SVG."""

import math
from collections.abc import Iterator

from benchmarks.report import Row

LABELS, PANEL, GAP, TOP, ROW = 84, 220, 36, 62, 38
BAR, KEY = 14, 80  # the height of a bar, and the width of an entry of the legend
PRECISIONS = "float32", "int16"
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .note { font-size: 12px; fill: #59636e }
.float32 { fill: #2563c9 } .int16 { fill: #d9822b } .ratio { font-size: 12px }
line { stroke: #1f2328; stroke-dasharray: 3 3 }
"""


def _bar(precision: str, x: int, y: int, length: float) -> str:
    return f'<rect class="{precision}" x="{x}" y="{y}" width="{length:.1f}" height="{BAR}" rx="2"/>'


def _panel(left: int, title: str, note: str, rows: list[Row], longest: float) -> Iterator[str]:
    scale, bottom = (PANEL - 44) / longest, TOP + ROW * len(rows)
    yield f'<text class="title" x="{left}" y="26">{title}</text>'
    yield f'<text class="note" x="{left}" y="44">{note}</text>'
    for number, row in enumerate(rows):
        for place, precision in enumerate(PRECISIONS):
            ratio, y = float(row[f"{precision} speed-up"]), TOP + ROW * number + (BAR + 1) * place
            yield _bar(precision, left, y, ratio * scale)
            rounded_down, x = math.floor(ratio * 10) / 10, left + max(ratio, 1) * scale + 6
            yield f'<text class="ratio" x="{x:.1f}" y="{y + BAR - 3}">{rounded_down}&#215;</text>'
    yield f'<line x1="{left + scale:.1f}" x2="{left + scale:.1f}" y1="{TOP - 6}" y2="{bottom - 4}"/>'


def speed_chart(training: list[Row], inference: list[Row], caption: str) -> str:
    runtimes = "against ONNX Runtime or OpenVINO"
    panels = [
        ("Training step", "against PyTorch", training),
        ("Predicting one sample", runtimes, [row for row in inference if row["batch"] == 1]),
        ("Predicting a batch", runtimes, [row for row in inference if row["batch"] != 1]),
    ]
    width, height = LABELS + len(panels) * (PANEL + GAP) - GAP + 16, TOP + ROW * len(training) + 34
    longest = max(float(row[f"{name} speed-up"]) for row in training + inference for name in PRECISIONS)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img">',
        f"<title>How many times faster Striate is than its peers</title><style>{STYLE}</style>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
    ]
    for number, row in enumerate(training):
        parts.append(f'<text x="{LABELS - 8}" y="{TOP + ROW * number + BAR + 5}" text-anchor="end">')
        parts[-1] += f"{row['network']}</text>"
    for number, panel in enumerate(panels):
        parts += _panel(LABELS + number * (PANEL + GAP), *panel, longest)
    left, baseline = LABELS, height - 14
    for precision in PRECISIONS:
        parts.append(_bar(precision, left, baseline - BAR + 3, BAR))
        parts.append(f'<text class="note" x="{left + BAR + 5}" y="{baseline}">{precision}</text>')
        left += KEY
    note = f"The dashed line is the fastest peer in float32. {caption}"
    return "\n".join([*parts, f'<text class="note" x="{left}" y="{baseline}">{note}</text>', "</svg>\n"])
