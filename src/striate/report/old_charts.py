"""The report's pictures, as inline SVG and PNG."""

import base64
import io
import math
from collections.abc import Mapping, Sequence

from striate import explain
from striate.graph import Array
from striate.report.markup import Markup

_WIDTH, _HEIGHT = 480, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 12, 12, 36
_SIZE_BY_RANK = {1: 160, 2: 192, 3: 64}
_LARGEST_PNG = 64  # pixels a side; photos would make the page ten times the size


def curves(series: Mapping[str, Sequence[float | None]], *, share: bool = False) -> Markup:
    """One line a series, over the epochs. A series' name is its CSS class; None leaves out a point."""
    points = {
        name: [(epoch, value) for epoch, value in enumerate(values, 1) if value is not None]
        for name, values in series.items()
    }
    epochs, values = zip(*(point for line in points.values() for point in line), strict=True)
    levels = _round_ticks(min(values), max(values))
    if share and levels[-1] > 1:
        levels = [level for level in _round_ticks(min(*values, 0.99), 1) if level <= 1]
    last = max(*epochs, 2)

    def x(epoch: float) -> float:
        return round(_LEFT + (epoch - 1) / (last - 1) * (_WIDTH - _LEFT - _RIGHT), 1)

    def y(value: float) -> float:
        return round(_TOP + (levels[-1] - value) / (levels[-1] - levels[0]) * (_HEIGHT - _TOP - _BOTTOM), 1)

    parts = [f'<text x="{x((1 + last) / 2)}" y="{_HEIGHT - 3}" text-anchor="middle">epoch</text>']
    for level in levels:
        label = f"{level * 100:.4g}%" if share else f"{level:.4g}"
        parts.append(f'<path class="grid" d="M{_LEFT} {y(level)}H{_WIDTH - _RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{y(level) + 4}" text-anchor="end">{label}</text>')
    for tick in _round_ticks(1, last):
        if 1 <= tick <= last and tick.is_integer():
            parts.append(f'<text x="{x(tick)}" y="{_HEIGHT - 20}" text-anchor="middle">{tick:.0f}</text>')
    for name, line in points.items():
        if line:
            path = " ".join(f"{x(epoch)},{y(value)}" for epoch, value in line)
            parts.append(f'<polyline class="{name}" points="{path}"/>')
            parts.append(f'<circle class="{name}" cx="{x(line[-1][0])}" cy="{y(line[-1][1])}" r="2"/>')
    return Markup(f'<svg class="curves" role="img" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(parts)}</svg>')


def _round_ticks(low: float, high: float) -> list[float]:
    """About five round numbers that span the range."""
    high = max(high, low + max(1e-3, abs(low) * 1e-3))
    decade = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= (high - low) / 5)
    return [round(n * step, 10) for n in range(math.floor(low / step), math.ceil(high / step) + 1)]


def thumbnail(sample: Array) -> Markup:
    picture = explain.draw(sample, size=_SIZE_BY_RANK[sample.ndim - 1])
    kind = "jpeg" if sample.ndim == 3 and max(sample.shape) > _LARGEST_PNG else "png"
    picture.save(encoded := io.BytesIO(), kind)
    source = f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"
    return Markup(f'<img alt="" src="{source}">')
