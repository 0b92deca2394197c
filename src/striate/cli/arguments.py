"""The arguments and options that several commands share."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from click import Choice, Context, FloatRange, IntRange, Parameter, option

from striate.errors import StriateError

MODEL_HELP = "MODEL is a model file, a run folder, or pretrained weights such as timm/NAME."


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator, which lists them in this order."""

    def decorate(command: Any) -> Any:
        for add_option in reversed(options):
            command = add_option(command)
        return command

    return decorate


def parse_lengths(context: Context, parameter: Parameter, text: str | None) -> tuple[int, ...] | None:
    """An option's callback, which makes a tuple of `32x32x1`."""
    if text is None:
        return None
    parts = text.lower().replace(",", "x").replace("\N{MULTIPLICATION SIGN}", "x").split("x")
    if not all(part.strip().isdecimal() and int(part) > 0 for part in parts):
        raise StriateError(
            f"{parameter.opts[0]} takes positive lengths joined by x, such as 32x32, not {text!r}"
        )
    return tuple(map(int, parts))


def join_repeats(context: Context, parameter: Parameter, values: tuple[str, ...]) -> str | None:
    """The callback of an option that may be repeated or hold commas. It is None if it was not given."""
    return ",".join(values) or None


json_option = option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
threads_option = option(
    "--threads", type=IntRange(1), metavar="N", help="The number of threads. The default is one per core."
)
device_option = option("--device", type=Choice(["cpu", "gpu"]), help="Where to compute. The default is cpu.")
PRECISIONS = Choice(["float32", "int16"])
precision_option = option(
    "--precision",
    type=PRECISIONS,
    help="int16 is faster on wide layers, and less exact. The default is float32, or int16 for a detector.",
)
label_option = option(
    "--label",
    multiple=True,
    callback=join_repeats,
    metavar="COLUMN",
    help="A table's label column, by name or number. For several, repeat it or use commas. "
    "For files such as 7_ann_2.wav, the number of the name's part.",
)
group_option = option(
    "--group",
    metavar="COLUMN",
    help="The column that names each sample's patient or other group, or none. "
    "A group stays within one split. By default, groups are detected.",
)
group_pattern_option = option(
    "--group-pattern",
    metavar="REGEX",
    help="Take each sample's group from its file name: the part in the first parentheses.",
)
layout_option = option(
    "--layout",
    type=Choice(["channels-last", "channels-first", "no-channels"]),
    metavar="LAYOUT",
    help="Where an array's channels are: channels-last, channels-first or no-channels.",
)
shape_option = option(
    "--shape",
    callback=parse_lengths,
    metavar="28x28x1",
    help="The shape of the sample in each row of a table, with the channels last.",
)
window_option = option(
    "--window",
    type=FloatRange(0, min_open=True),
    metavar="N",
    help="The length of the windows that recordings are cut into: in rows of a log, or in seconds.",
)
hop_option = option(
    "--hop",
    type=FloatRange(0, min_open=True),
    metavar="N",
    help="The step from one window to the next. The default is half a window.",
)


array_and_table_options = together(label_option, layout_option, shape_option)
reading_options = together(array_and_table_options, window_option, hop_option)


def use_hardware(threads: int | None, device: str | None = None, precision: str | None = None) -> None:
    from striate import program

    if device is not None:
        program.set_device(device)
    if precision is not None:
        program.set_precision(precision)
    if threads is not None:
        program.set_threads(threads)


def prepare_output(out: Path, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Make the file's folder, unless the file is one of the inputs or among a model folder's files."""
    if out.is_dir():
        raise StriateError(f"--out needs a file's name, and {out} is a folder")
    for given in map(Path, inputs):
        read = [*given.glob("*.safetensors"), *given.glob("*.json")] if given.is_dir() else [given]
        if out.exists() and any(path.exists() and out.samefile(path) for path in read):
            raise StriateError(f"--out would replace the input {out}; choose another name")
    out.parent.mkdir(parents=True, exist_ok=True)
