"""A network that learns its filters, against a bank of fixed ones. The validation samples choose."""

from dataclasses import replace

import numpy as np

from striate import tasks
from striate.training import recipes, ridge
from striate.training.loop import Loop
from striate.training.plan import Plan
from striate.training.run_folder import Run


def arranged(plan: Plan) -> Plan:
    """The bank's rival becomes the run's own network, since only its training is worth a checkpoint."""
    learned, splits = plan.network.rival, plan.splits
    if learned is None or splits.rounds[0].validation is None:
        return plan
    samples = len(splits.parts["train"])
    stages = recipes.choose(plan.options, learned, plan.task, plan.preprocessing.shape, samples)
    return replace(plan, network=learned, recipes=stages, rival=plan)


def winner(trained: Loop) -> Loop:
    """Trains the rival, if there is one. Every rank must call this."""
    plan, monitor = trained.plan.rival, trained.monitor
    if plan is None:
        return trained
    monitor.note(f"rival: {plan.network.name}, {plan.recipes[0].describe()}")
    rival = Loop(plan, plan.new_model(), Run(None, resume=False), monitor)
    rival.train()
    losses = {loop: _validation_loss(loop) for loop in (rival, trained)}
    best, other = sorted(losses, key=losses.__getitem__)
    monitor.note(
        f"keeping {best.plan.network.name}, whose validation loss is {losses[best]:.3g}, "
        f"against {losses[other]:.3g} for {other.plan.network.name}"
    )
    if "test" not in plan.splits.parts:
        monitor.caveat("the validation samples also chose the network, so the score may be a little high")
    trained.run.write_history(best.position.history, plan.task.measure)
    return best


def _validation_loss(loop: Loop) -> float:
    """At the best scale of the outputs, since the winner will be calibrated."""
    task, own = loop.plan.task, loop.plan.splits.final.validation
    held = [(own, loop.outputs(own, own.rows))] if own else loop.trials
    outputs = np.concatenate([each for _, each in held])
    assert isinstance(task, tasks.LabelTask)
    targets = task.loss_targets(np.concatenate([part.truth for part, _ in held]))
    return min(float(task.validation_loss(scale * outputs, targets)[0].mean()) for scale in ridge.SCALES)
