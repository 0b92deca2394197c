"""The stages of a run."""

from striate import tasks, zoo
from striate.errors import StriateError
from striate.graph import Shape
from striate.training.networks import Network
from striate.training.options import Options
from striate.training.recipes.base import Recipe, at_effort, augmented, fitted
from striate.training.recipes.muon import MuonRecipe, with_muon
from striate.training.recipes.transfer import for_bank, for_transfer

__all__ = ["MuonRecipe", "Recipe", "choose"]

_CONTINUED = zoo.Defaults(epochs=8, lr=1e-3, steps=500, most_epochs=50)


def choose(options: Options, network: Network, task: tasks.Task, shape: Shape, samples: int) -> list[Recipe]:
    """The stages of a run on this many training samples."""
    if network.is_bank:
        return for_bank(options, network, task, shape, samples)
    if network.trained and (network.is_pretrained or network.takes_photos or options.unfreeze is not None):
        return for_transfer(options, network, task, shape, samples)
    if options.unfreeze:
        raise StriateError(f"unfreeze needs a trained network, and {network.name} starts from scratch")
    if not isinstance(network.source, zoo.Architecture):
        defaults = _CONTINUED if network.trained else zoo.Defaults()
    elif network.source.defaults.optimizer == "muon":
        return [with_muon(network.source, options, task, shape, samples)]
    else:
        defaults = network.source.defaults
    recipe = fitted("train", at_effort(defaults, options.effort), options, task, samples)
    return [augmented(recipe, options, task, shape)]
