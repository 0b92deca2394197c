"""One training run, from what the user gave to a predictor, its score and its run folder."""

import json
import os
import secrets
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from striate import data
from striate.errors import StriateError
from striate.graph import Array
from striate.graph.shapes import format_shape
from striate.program import cluster
from striate.report.page import Findings, render
from striate.training import recipes, run_folder
from striate.training.loop import Course
from striate.training.metrics import Scores, log_softmax
from striate.training.networks import Origin, is_network_name
from striate.training.options import Options, Record
from striate.training.predictor import Predictor, outputs
from striate.training.progress import Monitor, Quiet, Terminal
from striate.training.splits import Corpus, prepare
from striate.training.step import NonFiniteLoss

_SAFE_RATE = 1e-3


@dataclass(frozen=True, eq=False)
class Outcome:
    predictor: Predictor
    history: list[Record]
    split: str | None = None  # the one that was scored
    scores: Scores | None = None
    failure: NonFiniteLoss | None = None  # with one, the predictor is that of the last good epoch


def fit(options: Options, x: Any, y: Any, groups: Any, sample_weight: Any, validation_data: Any) -> Outcome:
    options.check()
    monitor = Monitor() if cluster.rank() else Terminal() if options.verbose else Quiet()
    run = run_folder.Run(options.out, resume=options.resume)
    seed = cluster.broadcast(secrets.randbits(31) if options.seed is None else int(options.seed))
    origin, corpus, preprocessing = _gather(
        options, x, y, groups, sample_weight, validation_data, seed, monitor
    )

    training = corpus.parts["train"]
    if origin.trained is None:
        preprocessing = preprocessing.fitted(training.samples, training.rows)
    plan = recipes.choose(options, origin, preprocessing.shape, len(training.rows))
    build = partial(origin.build, preprocessing.shape, corpus.classes, seed)
    course = Course(corpus, preprocessing, plan, build, build(), options, seed, run, monitor)
    facts = _facts(origin, course)
    for name, fact in facts.items():
        monitor.note(f"{name}: {fact}")

    settings = _settings(origin, course) if options.out is not None or cluster.size() > 1 else {}
    for name, value in settings.items():
        cluster.require_same(name, json.dumps(value))
    with run.opened(settings, _inheritable(options)):
        try:
            course.complete()
        except NonFiniteLoss as failure:
            return _salvage(course, failure)
        return _conclude(course, _title(x), facts)


def _gather(
    options: Options,
    x: Any,
    y: Any,
    groups: Any,
    sample_weight: Any,
    validation_data: Any,
    seed: int,
    monitor: Monitor,
) -> tuple[Origin, Corpus, data.Preprocessing]:
    """Read the data and settle the network. The raw samples are freed on return."""
    origin = Origin.of(options)
    dataset = data.read(x, y, groups=groups, hints=options.hints(origin.expected_shape if origin else None))
    splits = dict(dataset.splits)
    if "train" not in splits or splits["train"].labels is None:
        raise StriateError(f"there is nothing to learn from: {_title(x)} has no labelled training samples")
    survey = data.survey(splits["train"])
    if validation_data is not None:
        given = validation_data if isinstance(validation_data, tuple) else (validation_data,)
        splits["validation"] = data.read(*given, hints=options.hints(survey.shape)).for_evaluation()[1]
        if splits["validation"].labels is None:
            raise StriateError("validation_data needs labels: give (samples, labels), or a labelled path")
    for line in replace(dataset, splits=splits).describe():
        monitor.note(line)

    origin = origin or Origin.default(survey, options)
    preprocessing = origin.preprocessing(survey, options)
    from_files = isinstance(x, str | os.PathLike)
    corpus = prepare(
        splits,
        preprocessing,
        options,
        from_files=from_files,
        sample_weight=sample_weight,
        seed=seed,
        monitor=monitor,
    )
    for caution in corpus.cautions:
        monitor.caution(caution)
    return origin, corpus, preprocessing


def _conclude(course: Course, title: str, facts: dict[str, str]) -> Outcome:
    """Save the model, and score it on the split that was held out furthest."""
    corpus, run, history = course.corpus, course.run, course.position.history
    predictor = Predictor(course.model, course.preprocessing, corpus.classes)
    if run.folder is not None:
        predictor.save(run.folder / run_folder.MODEL)
    split = next(name for name in ("test", "validation", "train") if name in corpus.parts)
    if split == "train" and course.options.out is None:
        return Outcome(predictor, history)
    part, cautions = corpus.parts[split], corpus.cautions
    if split == "validation" and corpus.everything:
        logs = np.array(course.position.held_out)  # the final model has seen these samples
    else:
        with course.monitor.bar(f"scoring {split}") as advance:
            logits = outputs(course.model, course.preprocessing, part.samples, advance, shared_rows=part.rows)
        logs = log_softmax(logits)
    if caveat := _caveat(course, split):
        cautions = [*cautions, caveat]
        course.monitor.note(caveat)
    scores = predictor.scores(part.truth, logs)
    if run.folder is not None:
        run.write(run_folder.SCORES, json.dumps({"split": split, **scores.to_json()}))
        run.write(
            run_folder.REPORT, render(Findings(title, facts, cautions, history, corpus, split, scores, logs))
        )
    return Outcome(predictor, history, split, scores)


def _caveat(course: Course, split: str) -> str | None:
    if split == "train":
        return "no samples were held out, so the score says nothing of how new ones will fare"
    if split == "validation" and (course.options.patience or course.options.unfreeze):
        return "the validation samples also chose the best epoch, so the score may be a little high"
    return None


def _salvage(course: Course, failure: NonFiniteLoss) -> Outcome:
    lower = min(course.recipes[0].lr / 10, _SAFE_RATE)
    advice = f"Try a lower rate, such as lr {lower:g}, and look for extreme values in the data"
    if not course.position.history:
        raise NonFiniteLoss(f"{failure}, before any epoch had finished. {advice}") from None
    predictor, kept = Predictor(course.model, course.preprocessing, course.corpus.classes), "kept"
    if course.run.folder is not None:
        predictor.save(course.run.folder / run_folder.MODEL)
        kept = f"in {course.run.folder / run_folder.MODEL}"
    explained = NonFiniteLoss(f"{failure}. The last good model is {kept}. {advice}")
    return Outcome(predictor, course.position.history, failure=explained)


def _title(source: Any) -> str:
    return Path(source).resolve().name if isinstance(source, str | os.PathLike) else "the data"


def _facts(origin: Origin, course: Course) -> dict[str, str]:
    """What the run will do, for the terminal and the report."""
    parts, count = course.corpus.parts, sum(x.size for x in course.model.weights)
    sizes = ", ".join(
        f"{len(parts[name].rows):,} {name}" for name in ("train", "validation", "test") if name in parts
    )
    if course.corpus.everything:
        sizes += f"; once validated, the model is trained again on all {len(course.corpus.everything.rows):,}"
    return {
        "splits": sizes,
        "network": f"{origin.name}, {count:,} parameters, input {format_shape(course.preprocessing.shape)}",
        "recipe": "; then ".join(recipe.describe() for recipe in course.recipes),
    }


def _settings(origin: Origin, course: Course) -> dict[str, Any]:
    """All that decides the result, and so must agree between ranks, and between a run and its resumption."""
    corpus, options = course.corpus, course.options
    stages = {
        name if position == 0 else f"{recipe.stage} {name}": value
        for position, recipe in enumerate(course.recipes)
        for name, value in asdict(recipe).items()
    }
    scaling = course.preprocessing.to_json()
    return {
        "data": corpus.digest(),
        "model": origin.name,
        "seed": course.seed,
        **stages,
        "input shape": scaling.pop("shape"),
        "resize": scaling.pop("resize"),
        "samples": {name: len(part.rows) for name, part in corpus.parts.items()},
        "patience": options.patience and int(options.patience),
        "time_budget": options.time_budget and float(options.time_budget),
        "scaling": scaling,
        "sample weights": _checksum([corpus.parts["train"].weights]),
        "network": zlib.crc32(str(course.model.graph).encode()),
        "starting weights": _checksum(x.storage for x in course.model.variables.values()),
    }


def _checksum(arrays: Iterable[Array]) -> int:
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).data, total)
    return total


def _inheritable(options: Options) -> dict[str, Any]:
    """The options that `striate train --resume` need not be told again. Paths are left out."""
    plain = {
        field.name: value
        for field in fields(Options)
        if isinstance(value := getattr(options, field.name), str | int | float | tuple)
        and field.name not in ("out", "resume", "verbose")
    }
    model = options.model
    if isinstance(model, str) and not is_network_name(model) and Path(model).exists():
        del plain["model"]
    return json.loads(json.dumps(plain, default=int))
