"""What a run found: calibrating the model and scoring it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from striate import data, tasks
from striate.data.samples import evenly_spaced
from striate.graph import Array
from striate.inference import require_finite
from striate.tasks.task import Columns
from striate.training.leaks import Dropped
from striate.training.loop import Loop
from striate.training.options import Record
from striate.training.part import Part
from striate.training.sample_table import SampleTable
from striate.training.unfamiliar import Judged, NoveltyFitter

CROSS_VALIDATION = "cross-validation"
_CALIBRATION_OUTPUTS = 2**20  # a few numbers are fitted, so more would only cost memory


@dataclass(frozen=True, eq=False)
class Findings:
    title: str
    facts: dict[str, str]
    warnings: list[str]
    history: list[Record]  # of the first round
    task: tasks.Task
    split: str
    scores: tasks.Scores
    scored: Part  # the samples of `scores`, in their order
    answers: Columns  # their truths and predictions, if they are windows
    channels: tuple[str, ...]  # the names of a log's
    sound_rate: float | None
    training: Part
    folds: list[tasks.Scores]
    judged: Judged | None  # for the report, if the task tells what is familiar
    skipped: list[data.Skipped]
    dropped: list[Dropped]
    table: str  # every sample's split, truth and prediction, as CSV, if there is a run folder


def calibrate(loop: Loop) -> tasks.Task:
    """Fit the task to the model's own validation samples, or else to those of the trials."""
    task, validation = loop.plan.task, loop.plan.splits.final.validation
    if loop.solved:
        part = replace(loop.plan.splits.final.training, rows=loop.solved.rows)
        part, outputs = _pooled(task, part, loop.solved.outputs)
        task = task.calibrated(outputs, part.truth)
    parts = [validation] if validation else loop.plan.splits.held_out
    if not parts:
        return task
    targets = np.concatenate([part.truth for part in parts])
    chosen = evenly_spaced(len(targets), _CALIBRATION_OUTPUTS // len(task.names) + 1)
    if validation:
        return task.calibrated(loop.outputs(validation, validation.rows[chosen]), targets[chosen])
    return task.calibrated(np.concatenate([outputs for _, outputs in loop.trials])[chosen], targets[chosen])


def assess(loop: Loop, task: tasks.Task, novelty: NoveltyFitter, title: str) -> Findings | None:
    """Score the split that was held out furthest. With none, and no folder to write, there is no need."""
    splits, wants_table = loop.plan.splits, loop.plan.options.out is not None
    split = _scored_split(loop)
    if split == "train" and not wants_table:
        return None
    table = SampleTable(task, loop.plan.loaded) if wants_table else None

    def score(name: str, part: Part, outputs: Array | None = None) -> tuple[tasks.Scores, Part]:
        """Also what was scored: where a file's windows are pooled, the one that stands for them."""
        results, pieces = [], []
        for piece, predictions in _predictions(loop, task, name, part, outputs):
            groups = piece.loaded.scored_groups
            results.append(
                task.score(piece.truth, predictions, None if groups is None else groups[piece.rows])
            )
            pieces.append(piece)
            if table:
                table.add(name, piece, predictions)
        return type(results[0]).joined(results), Part.joined(pieces)

    names = [trial.title or "validation" for trial in splits.rounds[:-1]]
    tried = [score(name, part, outputs) for name, (part, outputs) in zip(names, loop.trials, strict=True)]
    trials, in_turn = [scores for scores, _ in tried], None
    if loop.solved:
        in_turn = score("train", replace(splits.final.training, rows=loop.solved.rows), loop.solved.outputs)
    if trials and split != "test":
        scores, scored = type(trials[0]).joined(trials), Part.joined([part for _, part in tried])
    elif in_turn and split == CROSS_VALIDATION:
        scores, scored = in_turn
    else:
        scores, scored = score(split, splits.parts[split])
    if table:
        for name, part in [*splits.parts.items(), *(("left out", part) for part in splits.every_sample)]:
            _list_the_rest(loop, task, table, name, table.unlisted(part))
    for caveat in _caveats(loop, split):
        loop.monitor.caveat(caveat)

    history = loop.position.history
    first_round = {splits.rounds[0].title_of(recipe.stage) for recipe in loop.plan.recipes}
    return Findings(
        title=title,
        facts=loop.plan.facts(loop.model),
        warnings=loop.monitor.warnings,
        history=[record for record in history if record["stage"] in first_round],
        task=task,
        split=split,
        scores=scores,
        scored=scored,
        answers=table.comparison(scored) if table else {},
        channels=loop.plan.schema.values,
        sound_rate=loop.plan.preprocessing.rate if loop.plan.preprocessing.is_sound else None,
        training=splits.parts["train"],
        folds=trials if splits.has_folds else [],
        judged=novelty.judged() if wants_table else None,
        skipped=[sample for loaded in loop.plan.loaded for sample in loaded.skipped],
        dropped=splits.dropped,
        table=table.text() if table else "",
    )


def _list_the_rest(loop: Loop, task: tasks.Task, table: SampleTable, name: str, part: Part) -> None:
    """Scenes that were trained on would take too long, and a sample in a memory would match itself."""
    if (loop.inference.is_lazy or loop.solved) and name != "validation" and len(part):
        table.add(name, part, None)
        return
    for piece, predictions in _predictions(loop, task, name, part, None):
        table.add(name, piece, predictions)


def _scored_split(loop: Loop) -> str:
    splits = loop.plan.splits
    if splits.has_folds and "test" not in splits.parts:
        return CROSS_VALIDATION
    if loop.solved and splits.parts.keys() == {"train"}:
        return CROSS_VALIDATION
    return next(name for name in ("test", "validation", "train") if name in splits.parts)


def _pooled(task: tasks.Task, part: Part, outputs: Array) -> tuple[Part, Array]:
    """One for each file, where the samples are the windows of clips."""
    if part.loaded.spans is None or not part.loaded.has_pooled_scores:
        return part, outputs
    rows, outputs = part.loaded.spans.pooled(part.rows, outputs, by_peak=task.pools_by_peak)
    return replace(part, rows=rows), outputs


def _predictions(
    loop: Loop, task: tasks.Task, name: str, part: Part, known: Array | None
) -> Iterator[tuple[Part, Array]]:
    """Block by block, from `known` outputs or else from the finished model."""
    if part.loaded.has_pooled_scores and len(part):
        part, known = _pooled(task, part, loop.outputs(part, part.rows) if known is None else known)
    with loop.monitor.bar(f"scoring {name}") as advance:
        for places in loop.inference.blocks(np.arange(len(part))):
            piece = part.take(places)
            outputs = loop.outputs(piece, piece.rows) if known is None else known[places]
            advance(places[-1] + 1, len(part))
            require_finite(outputs, piece.rows)
            yield piece, task.activate(outputs)


def _caveats(loop: Loop, split: str) -> Iterator[str]:
    options, task = loop.plan.options, loop.plan.task
    yield from loop.solved.warnings if loop.solved else ()
    if split == "train":
        yield "no samples were held out, so the score says nothing of how new ones will fare"
    elif split != "test":
        if options.patience or any(
            record["stage"].startswith("unfreeze") for record in loop.position.history
        ):
            yield "the validation samples also chose the best epoch, so the score may be a little high"
        if task.calibration_caveat:
            yield task.calibration_caveat
