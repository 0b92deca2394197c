"""The default networks for signals and sound: a bank of filters that never learn, under a linear read-out."""

from bisect import bisect_left
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from striate import data, nn, tasks, zoo
from striate.errors import StriateError
from striate.functional import repeat
from striate.functional.options import per_axis
from striate.graph import Array
from striate.predictor import open_model
from striate.text import listed
from striate.training import channels
from striate.training.networks import Network
from striate.training.options import Options
from striate.training.progress import Monitor
from striate.training.splits import Splits
from striate.zoo import sound

FOR_SIGNALS, FOR_SOUND = "filterbank", "logmel"

_LONG_SIGNAL = 4096  # steps; past that, networks that learn at every step take too long
# The read-out's memory grows with the square of the samples or the features, whichever are fewer.
_MANY_SIGNALS = 5000, 20_000  # past each, a bank has half the parts
_MANY_SOUNDS = 8000
_ENOUGH_TO_LEARN = 10_000  # samples, from which a network that learns its filters is worth a trial
_TOO_MANY = 100_000  # samples, whose features would take over a gigabyte
_EXAMPLES, _EXAMPLE_VALUES = 256, 1 << 22  # the most from which a bank takes its thresholds
# Times as many channels as are informative. With fewer, those get enough filters anyway.
_FEWEST_TO_FAVOUR = 4
_BACKBONE = zoo.BACKBONES["convnext_tiny"]
_OPTIONS_FOR_STEPS = (
    *("epochs", "batch_size", "lr", "weight_decay", "label_smoothing", "patience"),
    *("shift", "flip", "augment"),
)


class _Counting(NamedTuple):
    """The arguments of `zoo.FilterBank` that depend on the task."""

    parts: int
    thresholds: int
    softness: float


_FOR_LABELS = _Counting(parts=4, thresholds=4, softness=0.02)
_FOR_NUMBERS = _Counting(parts=8, thresholds=2, softness=2.0)  # gentle, local counts follow a number closely


def network(
    given: Network | None,
    survey: data.Survey,
    task: type[tasks.Task],
    options: Options,
    count: int,
    monitor: Monitor,
) -> Network | None:
    """The network for so many signals or sounds, unless the user gave one, or the samples are neither."""
    if survey.rank != 1:
        return given
    if survey.rate:
        return _for_sound(given, survey.rate, options, count, monitor)
    return given or _for_signals(survey, task, options, count)


def _for_signals(survey: data.Survey, task: type[tasks.Task], options: Options, count: int) -> Network:
    (length,) = survey.shape[:-1] if options.size is None else per_axis("size", options.size, 1)
    learned = Network.named("waveform" if length > _LONG_SIGNAL else task.signal_network)
    if asked := [name for name in _OPTIONS_FOR_STEPS if _is_given(getattr(options, name))]:
        remark = f"{asked[0]} is for a network that learns its filters, so {learned.name} trains in place of"
        return replace(learned, remark=f"{remark} {FOR_SIGNALS}")
    if count > _TOO_MANY:
        return learned
    has_contest = options.effort == "best" or (options.effort == "normal" and count >= _ENOUGH_TO_LEARN)
    return replace(Network.named(FOR_SIGNALS), rival=learned if has_contest else None)


def _is_given(option: object) -> bool:
    return option is not None and option is not False


def _for_sound(given: Network | None, rate: float, options: Options, count: int, monitor: Monitor) -> Network:
    if given is None and options.effort != "quick":
        given = _pretrained(monitor)
    strides = sound.STRIDES if count <= _MANY_SOUNDS else sound.STRIDES[-1:]
    maps: nn.Layer
    if given is None or given.source is zoo.architecture(FOR_SOUND):
        name, maps = "Gabor filters", sound.GaborMaps(strides)
    elif given.trained and given.is_pretrained:
        model = given.trained.model
        in_colour = partial(repeat, repeats=model.input_shape[-1], axis=-1)
        name, maps = given.name, nn.Sequential(in_colour, zoo.FeatureMaps(model, strides))
    else:
        return given
    build = partial(zoo.log_mel, rate=rate, maps=maps)
    return Network(f"{FOR_SOUND} with {name}", replace(zoo.architecture(FOR_SOUND), build=build))


def _pretrained(monitor: Monitor) -> Network | None:
    try:
        return Network(_BACKBONE.hub_name, open_model(_BACKBONE.hub_name), is_pretrained=True)
    except StriateError as error:
        monitor.warn(f"{error}. Gabor filters take the place of its features, and are less accurate")
        return None


def with_examples(
    bank: Network, task: tasks.Task, preprocessing: data.Preprocessing, splits: Splits, seed: int
) -> Network:
    """A filter bank takes its thresholds from the training signals. Any other network is left as it is."""
    if bank.source is not zoo.architecture(FOR_SIGNALS):
        return bank
    training = splits.parts["train"]
    count = min(_EXAMPLES, 1 + _EXAMPLE_VALUES // np.prod(preprocessing.shape))
    rows = np.sort(np.random.default_rng(seed).permutation(training.rows)[:count])
    examples = preprocessing.scale(training.samples[rows])
    parts, thresholds, softness = _FOR_NUMBERS if task.is_graded else _FOR_LABELS
    parts //= 2 ** bisect_left(_MANY_SIGNALS, len(training))
    favoured = _favoured_channels(examples, rows, task, splits, seed)
    filters = zoo.FilterBank(
        examples, seed=seed, parts=parts, thresholds=thresholds, softness=softness, favoured=favoured
    )
    layers = nn.Sequential(bank=filters, head=nn.Dense(len(task.names), init=nn.zeros))
    bank = replace(bank, source=replace(zoo.architecture(FOR_SIGNALS), build=lambda *_: layers))
    if not favoured:
        return bank
    numbers = listed([str(channel) for channel in favoured])
    return replace(
        bank, remark=f"most filters look at these channels (from 0), which follow the labels: {numbers}"
    )


def _favoured_channels(
    examples: Array, rows: Array, task: tasks.Task, splits: Splits, seed: int
) -> list[int]:
    """The informative channels, if they are few. `rows` are those of the examples.

    All rounds share one bank, so a channel must prove informative in each round's own training samples. No
    held-out label can then be the reason for choosing it.
    """
    count = examples.shape[-1]
    if count < _FEWEST_TO_FAVOUR:
        return []
    strata = task.strata(splits.parts["train"].targets[rows])
    are_informative = np.ones(count, bool)
    for each in splits.rounds[:-1] or splits.rounds:  # a refit holds nothing out
        trains = np.isin(rows, each.training.rows)
        if not trains.any():
            return []
        are_informative &= channels.informative_among_noise(examples[trains], strata[trains], seed)
    favoured = np.flatnonzero(are_informative).tolist()
    return favoured if _FEWEST_TO_FAVOUR * len(favoured) <= count else []
