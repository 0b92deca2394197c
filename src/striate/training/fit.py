"""One training run, from what the user gave to a predictor, its scores and its run folder."""

import json
import secrets
import time
from dataclasses import dataclass, replace

from striate import data
from striate.migration import OldRun
from striate.predictor import Predictor
from striate.program import cluster
from striate.training import findings, inputs, recipes, run_folder, splits
from striate.training.loop import Loop
from striate.training.networks import Network
from striate.training.options import Options, Record
from striate.training.plan import Plan
from striate.training.progress import Monitor, monitor_for
from striate.training.run_folder import Run
from striate.training.step import NonFiniteLoss

_SAFE_RATE = 1e-3


@dataclass(frozen=True, eq=False)
class Outcome:
    predictor: Predictor
    history: list[Record]
    warnings: list[str]
    found: findings.Findings | None = None
    failure: NonFiniteLoss | None = None  # with one, the predictor is that of the last good epoch


def fit(given: inputs.Inputs, options: Options) -> Outcome:
    started = time.monotonic()
    options.check()
    monitor, run = monitor_for(options.verbose), Run(options.out, resume=options.resume)
    plan = _plan(given, options, run, monitor)
    loop = Loop(plan, run, monitor, started)
    facts = _announce(plan, loop)
    with run.opened(_agreed_settings(plan, loop), plan.inheritable_options(), given.source):
        try:
            loop.train()
        except NonFiniteLoss as failure:
            return _salvage(loop, failure)
        predictor = plan.predictor(loop.model, findings.calibrate(loop))
        if run.folder is not None:
            predictor.save(run.folder / run_folder.MODEL)
        found = findings.assess(loop, predictor.task, given.title, facts)
        if found and run.folder is not None:
            _write(run, found)
    return Outcome(predictor, loop.position.history, monitor.warnings, found)


def _plan(given: inputs.Inputs, options: Options, run: Run, monitor: Monitor) -> Plan:
    """Read, load and split the data, and choose how to train on it. The raw samples are freed on return."""
    if old := run.old_run:
        given, options = _as_format_1_chose(old, given, options)
    seed = cluster.broadcast(secrets.randbits(31) if options.seed is None else int(options.seed))
    network = Network.of(options)

    dataset = inputs.read(given, options, network, monitor)
    kind = inputs.choose_task(given, dataset, network)
    survey = data.survey(dataset.splits["train"])
    network = network or Network.default(survey, kind, options)
    preprocessing = old.preprocessing if old else network.preprocessing(survey, options)
    loaded = inputs.load(dataset, preprocessing, given, monitor)

    task = kind.of(inputs.labels_of(dataset, loaded["train"].labels))
    task, parts = splits.weighted(loaded, task, given, options, monitor)
    validates = given.is_path or task.needs_validation
    splitter = splits.Splitter(task, network.seen, options, seed, monitor, validates, finds_leaks=not old)
    divided = splitter.divide(parts)

    training = divided.parts["train"]
    if not old:
        preprocessing = preprocessing.fitted(
            training.samples, training.rows, keep_scaling=preprocessing.is_fitted
        )
    stages = recipes.choose(options, network, task, preprocessing.shape, len(training))
    return Plan(task, dataset.schema, preprocessing, divided, network, stages, options, seed)


def _as_format_1_chose(old: OldRun, given: inputs.Inputs, options: Options) -> tuple[inputs.Inputs, Options]:
    changes = old.options(model=options.model, group=options.group, has_groups=given.groups is not None)
    return replace(given, task=given.task or old.task), replace(options, **changes)


def _announce(plan: Plan, loop: Loop) -> dict[str, str]:
    facts = plan.facts(loop.model)
    for name, fact in facts.items():
        loop.monitor.note(f"{name}: {fact}")
    for caveat in plan.network.caveats(plan.task):
        loop.monitor.caveat(caveat)
    return facts


def _agreed_settings(plan: Plan, loop: Loop) -> dict[str, object]:
    """Hashing the data takes time, so it is done only for a run folder or for other ranks."""
    if plan.options.out is None and cluster.size() == 1:
        return {}
    settings = plan.settings(loop.model)
    for name, value in settings.items():
        cluster.require_same(name, json.dumps(value))
    return loop.run.old_run.comparable(settings, plan.loaded) if loop.run.old_run else settings


def _write(run: Run, found: findings.Findings) -> None:
    from striate.training import reporting  # its templates take a while to import

    run.write(run_folder.PREDICTIONS, found.table or "")
    reporting.write(run, found)


def _salvage(loop: Loop, failure: NonFiniteLoss) -> Outcome:
    lower = min(loop.plan.recipes[0].lr / 10, _SAFE_RATE)
    advice = f"Try a lower rate, such as lr {lower:g}, and look for extreme values in the data"
    if not loop.position.history:
        raise NonFiniteLoss(f"{failure}, before any epoch had finished. {advice}") from None
    predictor, kept = loop.plan.predictor(loop.model, loop.plan.task), "kept"
    if loop.run.folder is not None:
        predictor.save(loop.run.folder / run_folder.MODEL)
        kept = f"in {loop.run.folder / run_folder.MODEL}"
    explained = NonFiniteLoss(f"{failure}. The last good model is {kept}. {advice}")
    return Outcome(predictor, loop.position.history, loop.monitor.warnings, failure=explained)
