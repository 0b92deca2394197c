"""A sample of any depth and any number of channels, as a small picture inside a page."""

import base64
import io
from collections.abc import Callable

import numpy as np
from PIL import Image

from striate.cpu import thread_count
from striate.data.samples import evenly_spaced
from striate.data.threads import in_order
from striate.graph import Array
from striate.report import signals
from striate.report.blocks import Gallery
from striate.report.canvas import grid
from striate.report.pictures import draw, filled, usual_range

_SIZE_BY_RANK = {1: 160, 2: 192, 3: 64}
_LARGEST_PNG = 64  # pixels a side; photos would make the page ten times the size
_LARGEST_SIDE = 512  # pixels that are looked at; a larger sample is thinned first
_MOST_BANDS = 4
_DARKEST = 16  # bytes that go no higher would look black, so they are stretched like deeper values


def data_urls(gallery: Gallery) -> list[str]:
    examples = [example for example, _ in gallery.items]
    samples = [example.sample for example in examples]
    return list(in_order(_url_maker(gallery, samples, examples[0].rate), samples, thread_count()))


def _url_maker(gallery: Gallery, samples: list[Array], rate: float | None) -> Callable[[Array], str]:
    """A gallery's signals share their scale."""
    if gallery.is_large:
        return lambda sample: _encoded(Image.fromarray(sample), "jpeg")
    if samples[0].ndim > 2:
        return data_url
    size = _SIZE_BY_RANK[1]
    if rate:
        return lambda sample: _encoded(signals.spectrogram(sample, rate, size), "jpeg")
    ranges = signals.usual_ranges(samples)
    return lambda sample: _encoded(signals.lines(sample, size, ranges), "png")


def data_url(sample: Array) -> str:
    side = max(sample.shape[:-1])
    if sample.ndim != 3:
        kind, size = "png", None
    elif side > _LARGEST_PNG:
        kind, size = "jpeg", None
    else:
        kind, size = "png", 2 * side  # room for two bands across; the browser enlarges it
    return _encoded(thumbnail(sample, size), kind)


def _encoded(picture: Image.Image, kind: str) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, kind)
    return f"data:image/{kind};base64,{base64.b64encode(encoded.getvalue()).decode()}"


def thumbnail(sample: Array, size: int | None = None) -> Image.Image:
    rank, channels = sample.ndim - 1, sample.shape[-1]
    size = size or _SIZE_BY_RANK[rank]
    if rank == 1:
        return signals.lines(sample, size)
    step = 1 + max(sample.shape[-3:-1]) // _LARGEST_SIDE
    sample = sample[..., ::step, ::step, :]
    if channels in (1, 3):
        is_picture = sample.dtype == np.uint8 and sample.max() > _DARKEST
        return draw(_without_outliers(sample), size=size, limits=(0, 255) if is_picture else None)
    # Bands are no colours, and may each have their own units, so a few are drawn apart.
    chosen = evenly_spaced(channels, _MOST_BANDS)
    bands = [_without_outliers(sample[..., [band]]) for band in chosen]
    if rank == 2:
        return grid([draw(band, size=size // 2) for band in bands], columns=2, gap=1)
    return grid([draw(band, size=size) for band in bands], columns=1, gap=2)


def _without_outliers(sample: Array) -> Array:
    if sample.dtype == np.uint8:
        return sample
    values = filled(sample)
    low, high = usual_range(values)
    return values.clip(low, high) if low < high else values
