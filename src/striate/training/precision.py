"""Whether a run's steps multiply in float32 or in int16."""

from striate import nn
from striate.errors import StriateError
from striate.program import cluster, devices
from striate.tasks.design import SolvedDesign
from striate.training.designed import DesignedRecipe
from striate.training.plan import Plan
from striate.training.step import count_steps


def choose(plan: Plan, model: nn.Model, resumed: str | None) -> str:
    """`resumed` is the precision of the run that this one continues. Every rank must call this."""
    asked = plan.options.precision
    if resumed and asked not in (None, resumed):
        raise StriateError(f"cannot resume, because precision was {resumed} and is now {asked}")
    return resumed or asked or devices.chosen_precision() or cluster.broadcast(_quicker(plan, model))


def _quicker(plan: Plan, model: nn.Model) -> str:
    """A pretrained network's layers are wide. Of any other, only the steps of the last stage count."""
    recipe = plan.recipes[-1]
    if not devices.runs_on_cpu():
        return "float32"
    if isinstance(recipe, DesignedRecipe) and isinstance(recipe.design, SolvedDesign):
        return recipe.design.precision
    if plan.recipes[0].stage == "head" and plan.network.is_pretrained:
        return "int16"
    if recipe.stage == "head" or recipe.needed_above is not None:
        return "float32"
    from striate.cpu.plan.precision import int16_pays  # a run that need not choose imports no planner

    steps = sum(count_steps(model, recipe, len(each.training)) for each in plan.splits.rounds)
    return "int16" if int16_pays(model.graph, recipe.batch_size, steps) else "float32"
