"""The .ts format of the UCR and UEA archives: `#` comments, `@` settings, then `1,2,3:4,5,6:label` a line."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from striate.data import cache
from striate.data.labels import from_text
from striate.data.samples import Array, Dataset, Samples
from striate.data.sources.text import lines, numbers
from striate.errors import StriateError

Lines = Iterator[tuple[int, str]]


def read_ts(path: Path) -> Dataset:
    numbered = ((number, line.strip()) for number, line in enumerate(lines(path), 1))
    content = ((number, line) for number, line in numbered if line and not line.startswith(("#", "%")))
    settings = _settings(content)
    labelled, *classes = settings.get("classlabel") or ["false"]
    if labelled.lower() == "true" and not classes:
        raise StriateError("@classLabel true must list the classes")
    # The archives' own readers ignore case, and some files rely on that.
    spellings = {name.lower(): name for name in classes} | {name: name for name in classes}
    labels: list[str] = []
    shapes: list[tuple[int, ...]] = []

    def signals() -> Iterator[Array]:
        for number, line in content:
            channels = line.split(":")
            if labelled.lower() == "true":
                label = channels.pop().strip()
                if not channels or not (known := spellings.get(label) or spellings.get(label.lower())):
                    raise StriateError(
                        f"line {number} ends in {label[-40:]!r}, which is no class in @classLabel"
                    )
                labels.append(known)
            elif _is_true(settings, "targetlabel"):
                labels.append(channels.pop().strip())
            signal = _signal(channels, number)
            shapes.append(signal.shape)
            _check_shape(signal.shape, shapes[0], settings, number)
            yield signal

    values = cache.collect(signals()).view(np.float32)
    if not shapes:
        raise StriateError("there are no samples after @data")
    items: Array | list[Array]
    if len(set(shapes)) == 1:
        items, notes = values.reshape(-1, *shapes[0]), []
    else:
        ends = np.cumsum([length for length, _ in shapes])
        items = np.split(values.reshape(ends[-1], -1), ends[:-1])
        notes = [f"the signals have from {min(shapes)[0]:,} to {max(shapes)[0]:,} values"]
    samples = Samples(items, from_text(labels) if labels else None)
    if _is_true(settings, "targetlabel"):
        return Dataset({"train": samples}, notes, label_kind="numbers")
    return Dataset({"train": samples}, notes, label_kind="classes")


def _settings(content: Lines) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for number, line in content:
        if not line.startswith("@"):
            if settings:
                raise StriateError(f"line {number} is no @setting, and @data has not come yet")
            continue  # a title
        name, *values = line.split()
        if name.lower() == "@data":
            if _is_true(settings, "timestamps"):
                raise StriateError("the file has time stamps; Striate takes evenly sampled signals")
            return settings
        settings[name[1:].lower()] = values
    raise StriateError("not a .ts file of time series: there is no @data line")


def _is_true(settings: dict[str, list[str]], name: str) -> bool:
    return [value.lower() for value in settings.get(name, [])[:1]] == ["true"]


def _signal(channels: list[str], line: int) -> Array:
    if len({channel.count(",") for channel in channels}) > 1:
        raise StriateError(f"line {line}: the channels differ in length")
    return numbers(",".join(channels).split(","), line).reshape(len(channels), -1).T


def _check_shape(
    shape: tuple[int, ...], first: tuple[int, ...], settings: dict[str, list[str]], line: int
) -> None:
    if shape[1] != first[1]:
        raise StriateError(f"line {line} has {shape[1]} channels, but the first sample has {first[1]}")
    if shape[1] > 1 and _is_true(settings, "univariate"):
        raise StriateError(f"line {line} has {shape[1]} channels, but @univariate is true")
    if shape[0] != first[0] and _is_true(settings, "equallength"):
        raise StriateError(
            f"line {line} has {shape[0]} values and the first sample {first[0]}, but @equalLength is true"
        )
