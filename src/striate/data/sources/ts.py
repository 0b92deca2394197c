"""The .ts format of the UCR and UEA archives: `#` comments, `@` settings, then `1,2,3:4,5,6:label` a line."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from striate.data.labels import from_text
from striate.data.narrowing import joined, narrowed
from striate.data.samples import Array, Dataset, Samples
from striate.data.schema import Schema
from striate.data.sources.layouts import without_padding
from striate.data.sources.lines import read_lines
from striate.data.sources.tables.cells import number, numbers
from striate.errors import StriateError

Lines = Iterator[tuple[int, str]]


def read_ts(path: Path) -> Dataset:
    numbered = ((line, text.strip()) for line, text in enumerate(read_lines(path), 1))
    content = ((line, text) for line, text in numbered if text and not text.startswith(("#", "%", "```")))
    settings = _settings(content)
    read_label = _label_reader(settings)
    labels: list[Any] = []
    lengths: list[int] = []
    first: tuple[int, ...] = ()

    def signals() -> Iterator[Array]:
        nonlocal first
        for line, text in content:
            channels = text.split(":")
            if read_label:
                labels.append(read_label(channels.pop().strip(), line))
            signal = _signal(channels, line)
            first = first or signal.shape
            _check_shape(signal.shape, first, settings, line)
            signal = without_padding(signal)
            lengths.append(len(signal))
            yield narrowed(signal)

    values = joined(signals())
    if not lengths:
        raise StriateError("there are no samples after @data")
    steps = values.reshape(-1, first[1])
    items: Array | list[Array]
    if len(set(lengths)) == 1:
        items, notes = steps.reshape(len(lengths), -1, first[1]), []
    else:
        items = np.split(steps, np.cumsum(lengths)[:-1])
        notes = [f"the signals have from {min(lengths):,} to {max(lengths):,} values"]
    schema = Schema(shape=None if isinstance(items, list) else items.shape[1:])
    if _is_true(settings, "targetlabel"):
        return Dataset({"train": Samples(items, np.array(labels))}, notes, schema, "numbers")
    return Dataset({"train": Samples(items, from_text(labels) if labels else None)}, notes, schema, "classes")


def _label_reader(settings: dict[str, list[str]]) -> Callable[[str, int], str | float] | None:
    """What makes a label of a line's last field, if the lines have one."""
    if _is_true(settings, "targetlabel"):
        return _target
    if not _is_true(settings, "classlabel"):
        return None
    classes = settings["classlabel"][1:]
    if not classes:
        raise StriateError("@classLabel true must list the classes")
    # The archives' own readers ignore case, and some files rely on that.
    spellings = {name.lower(): name for name in classes} | {name: name for name in classes}

    def read_class(text: str, line: int) -> str:
        if not (known := spellings.get(text) or spellings.get(text.lower())):
            raise StriateError(f"line {line} ends in {text[-40:]!r}, which is no class in @classLabel")
        return known

    return read_class


def _target(text: str, line: int) -> float:
    if not math.isfinite(value := number(text, line)):
        raise StriateError(f"line {line} has no target")
    return value


def _settings(content: Lines) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for line, text in content:
        if not text.startswith("@"):
            if settings:
                raise StriateError(f"line {line} is no @setting, and @data has not come yet")
            continue  # a title
        name, *values = text.split()
        if name.lower() == "@data":
            if _is_true(settings, "timestamps"):
                raise StriateError("the file has time stamps; Striate takes evenly sampled signals")
            return settings
        settings[name[1:].lower()] = values
    raise StriateError("not a .ts file of time series: there is no @data line")


def _is_true(settings: dict[str, list[str]], name: str) -> bool:
    return [value.lower() for value in settings.get(name, [])[:1]] == ["true"]


def _signal(channels: list[str], line: int) -> Array:
    if not channels:
        raise StriateError(f"line {line} has a label but no signal")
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
