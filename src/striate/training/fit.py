"""One training run, from what the user gave to a predictor, its scores and its run folder."""

from dataclasses import replace

from striate.training import banks, contest, designed, findings, inputs, migration, precision, recipes, splits
from striate.training.loop import Loop
from striate.training.networks import Network
from striate.training.options import Options
from striate.training.outcome import Outcome, salvage, save_findings, save_model
from striate.training.plan import Plan, agreed_seed
from striate.training.progress import Monitor, monitor_for
from striate.training.run_folder import Run
from striate.training.step import NonFiniteLoss
from striate.training.unfamiliar import NoveltyFitter


def fit(given: inputs.Inputs, options: Options) -> Outcome:
    options.check()
    monitor, seed = monitor_for(options.verbose), agreed_seed(options)
    run = Run(options.out, resume=options.resume)
    if run.format_1_settings:
        plan = migration.plan(run.format_1_settings, given, options, seed, monitor)
    else:
        plan = _plan(given, options, seed, monitor)

    model = plan.new_model()
    plan = replace(plan, precision=precision.choose(plan, model, run.precision))
    plan.announce(model, monitor)
    loop = Loop(plan, model, run, monitor)
    with run.opened(plan.agreed_settings(model), plan.inheritable_options(), given.source):
        try:
            loop.train()
        except NonFiniteLoss as failure:
            return salvage(loop, failure)
        loop = contest.winner(loop)
        novelty = NoveltyFitter(loop)
        predictor = loop.plan.predictor(loop.model, novelty.add_to(findings.calibrate(loop)))
        save_model(run, predictor)
        found = findings.assess(loop, predictor.task, novelty, given.title)
        save_findings(run, found)
    return Outcome(predictor, loop.position.history, monitor.warnings, found)


def _plan(given: inputs.Inputs, options: Options, seed: int, monitor: Monitor) -> Plan:
    """Read, load and split the data, and choose how to train on it. The raw samples are freed on return."""
    network = Network.of(options)
    dataset, survey = inputs.read(given, options, network, monitor)
    task_type = inputs.choose_task(given, dataset, network)
    network = designed.network(task_type, dataset, survey, network, options)
    count = len(dataset.splits["train"])
    network = banks.network(network, survey, task_type, options, count, monitor)
    network = network or Network.default(survey, task_type, options, count)
    network = network.for_samples(survey)

    preprocessing = inputs.with_value_range(network.preprocessing(survey, options), survey, monitor)
    loaded = inputs.load(dataset, preprocessing, given, monitor)
    task, parts = splits.weighted(dataset, loaded, task_type, given, options, monitor)
    divided = splits.Splitter.of(task, network, options, seed, monitor).divide(parts, given)

    train = divided.parts["train"]
    preprocessing = inputs.fitted(preprocessing, task, train, monitor)
    network = banks.with_examples(network, task, preprocessing, divided, seed)
    stages = designed.recipes(options, network, task, len(train))
    stages = stages or recipes.choose(options, network, task, preprocessing.shape, len(train))
    return contest.arranged(
        Plan(task, dataset.schema, preprocessing, divided, network, stages, options, seed)
    )
