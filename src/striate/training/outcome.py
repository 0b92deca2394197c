"""What a run leaves, whether it ends well or diverges."""

from dataclasses import dataclass

from striate.predictor import Predictor
from striate.training import run_folder
from striate.training.findings import Findings
from striate.training.loop import Loop
from striate.training.options import Record
from striate.training.run_folder import Run
from striate.training.step import NonFiniteLoss

_SAFE_RATE = 1e-3


@dataclass(frozen=True, eq=False)
class Outcome:
    predictor: Predictor
    history: list[Record]
    warnings: list[str]
    found: Findings | None = None
    failure: NonFiniteLoss | None = None  # with one, the predictor is that of the last good epoch


def save_model(run: Run, predictor: Predictor) -> None:
    if run.folder is not None:
        predictor.save(run.folder / run_folder.MODEL)


def save_findings(run: Run, found: Findings | None) -> None:
    if run.folder is not None and found is not None:
        from striate.training import reporting  # its templates take a while to import

        run.write(run_folder.PREDICTIONS, found.table)
        reporting.write(run, found)


def salvage(loop: Loop, failure: NonFiniteLoss) -> Outcome:
    lower = min(loop.plan.recipes[0].lr / 10, _SAFE_RATE)
    advice = f"Try a lower learning rate, such as lr {lower:g}, and look for extreme values in the data"
    if not loop.position.history:
        raise NonFiniteLoss(f"{failure}, before any epoch had finished. {advice}") from None
    predictor, folder = loop.plan.predictor(loop.model, loop.plan.task), loop.run.folder
    save_model(loop.run, predictor)
    kept = "kept" if folder is None else f"in {folder / run_folder.MODEL}"
    explained = NonFiniteLoss(f"{failure}. The last good model is {kept}. {advice}")
    return Outcome(predictor, loop.position.history, loop.monitor.warnings, failure=explained)
