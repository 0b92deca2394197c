"""A run, round by round and stage by stage."""

from dataclasses import replace
from statistics import median_high

from striate import nn, random
from striate.graph import Array
from striate.inference import Inference
from striate.program import cluster
from striate.tasks.design import Solved
from striate.text import counted, percent
from striate.training import designed, migration
from striate.training.epochs import Epochs, Position
from striate.training.features import FrozenFeatures
from striate.training.fine_tuning import HeadSolver, Unfreezer
from striate.training.forecast import Forecast, work_left
from striate.training.muon_trainer import MuonTrainer
from striate.training.part import Part
from striate.training.plan import Plan
from striate.training.progress import Monitor
from striate.training.read_out import BankFeatures, RidgeSolver
from striate.training.recipes import MuonRecipe, Recipe
from striate.training.run_folder import Run
from striate.training.step import Learner, NonFiniteLoss, Trainer
from striate.training.trials import LazyTrial, Trial


class Loop:
    """Trains a plan: each round makes one model, and each of its stages follows one recipe."""

    def __init__(self, plan: Plan, model: nn.Model, run: Run, monitor: Monitor) -> None:
        self.plan, self.run, self.monitor = plan, run, monitor
        self.inference = self._inference_of(model)
        self.position = Position()
        kind = LazyTrial if self.inference.is_lazy else Trial
        self._trials = [kind(plan, part, model.output_shape) for part in plan.splits.held_out]
        self._trial_variables = [variable for trial in self._trials for variable in trial.variables]
        self._forecast = Forecast(monitor, plan.options.time_budget)
        self._features: FrozenFeatures | None = None
        self.solved: Solved | None = None  # if the last round held out its training samples in turn

    def _inference_of(self, model: nn.Model) -> Inference:
        plan, expected = self.plan, sum(map(len, self.plan.loaded))
        if plan.task.validates_itself:  # its threshold was set at the run's precision
            return Inference(model, plan.preprocessing, expected, precision=plan.precision)
        return plan.task.inference(model, plan.preprocessing, expected)

    @property
    def model(self) -> nn.Model:
        """After a NonFiniteLoss, it is as the last good epoch left it."""
        return self.inference.model

    @property
    def trials(self) -> list[tuple[Part, Array]]:
        """The samples that each trial held out, and its outputs for them."""
        return [(trial.held_out, trial.outputs()) for trial in self._trials]

    @property
    def _is_frozen(self) -> bool:
        """Whether the latest round changed nothing but the head."""
        *_, last = self.plan.recipes
        return self._features is not None and (last.stage == "head" or self.position.earned[-1] == 0)

    def outputs(self, part: Part, rows: Array) -> Array:
        """Those of the finished model. Every rank must call this."""
        if self._features and self._is_frozen:
            return self._features.outputs(self.model, part, rows)
        return self.inference.shared(part.samples, rows)

    def frozen_features(self, part: Part) -> Array | None:
        """The finished model's embeddings of all that the part is taken from, if they are known already."""
        return self._features.of_loaded[part.loaded] if self._features and self._is_frozen else None

    def train(self) -> None:
        """From the start, or from the run's checkpoint."""
        with random.Generator(self.plan.seed).as_default():  # for layers that draw numbers
            is_resumed = self._resume()
            first = len(self.position.earned)
            self._forecast.expect(self._work_left())
            if self.plan.recipes[0].stage == "head":
                kind = BankFeatures if self.plan.network.is_bank else FrozenFeatures
                self._features = kind.of(self.plan, self.model, self.monitor, self._forecast)
            rounds, recipes = self.plan.splits.rounds, self.plan.recipes
            validated = None
            for number in range(first, len(rounds) * len(recipes)):
                round_number, stage_number = divmod(number, len(recipes))
                if stage_number == 0 and number > first:
                    validated = self.inference
                    self._start_round()
                try:
                    earned = self._stage(round_number, stage_number, restore=is_resumed and number == first)
                except NonFiniteLoss:
                    self.inference = validated or self.inference  # a finished model beats half of one
                    raise
                self.position = self.position.next_stage(earned)

    def _resume(self) -> bool:
        saved = cluster.broadcast(self.run.position())
        if saved is None:
            return False
        position, old_outputs = migration.checkpoint_position(saved)
        self.position = Position(**position)
        if old_outputs is None:
            self.run.restore({"trials": self._trial_variables})
        elif len(old_outputs):
            self._trial_variables[0].assign(old_outputs)
        self.run.write_history(self.position.history, self.plan.task.measure)
        self.monitor.note(f"resuming after {counted(len(self.position.history), 'finished epoch')}")
        return True

    def _work_left(self, *, is_unfreezing: bool = False) -> float:
        done = len(self.position.earned), self.position.epoch
        return work_left(self.plan, self.model, *done, is_unfreezing=is_unfreezing)

    def _start_round(self) -> None:
        """A solved head does not depend on its start, so a backbone that is as it came serves again."""
        if not (self._is_frozen and self.plan.recipes[0].is_solved):
            self.inference = self._inference_of(self.plan.new_model())

    def _recipe(self, round_number: int, stage_number: int) -> Recipe:
        """The stage as this round runs it, which may be for no epochs."""
        recipes, position = self.plan.recipes, self.position
        recipe = recipes[stage_number]
        if round_number > 0 and self.plan.splits.rounds[round_number].validation is None:
            # A refit lasts as long as the trials found best.
            return replace(recipe, epochs=median_high(position.earned[stage_number :: len(recipes)]))
        if recipe.needed_above is None:
            return recipe
        if position.unexplained <= recipe.needed_above:
            return replace(recipe, epochs=0)
        left = percent(position.unexplained)
        self.monitor.note(
            f"the new head's loss is still {left} of a guess's, so the whole network is trained"
        )
        self._forecast.start_afresh(self._work_left(is_unfreezing=True))
        return recipe

    def _stage(self, round_number: int, stage_number: int, *, restore: bool) -> int:
        """Run what is left of a stage, and return the number of epochs whose work is kept."""
        plan, recipe = self.plan, self._recipe(round_number, stage_number)
        if recipe.epochs == 0:
            return 0
        current = plan.splits.rounds[round_number]
        is_last = stage_number == len(plan.recipes) - 1
        budget = None
        if is_last and plan.options.time_budget:  # the last stage is the costly one
            budget = plan.options.time_budget / len(plan.splits.rounds)

        inference, probe = self.inference, None
        if self._features and recipe.stage == "head":
            probe, current = self._features.probe(self.model, current, is_solved=recipe.is_solved)
            inference = Inference(probe.head, None)
        kind = designed.learner_for(recipe) or _learner_for(recipe, plan)
        learner = kind(inference, plan.task, current.training, recipe, plan.seed, plan.precision, budget)
        epochs = Epochs(plan, self.run, self.monitor, self._forecast, self.position, self._trial_variables)
        try:
            kept = epochs.train(learner, current, restore=restore)
        finally:
            if probe:
                probe.write_into(self.model)
        for remark in learner.remarks():
            self.monitor.note(remark)
        if isinstance(learner, designed.DesignSolver):
            self.solved = learner.solved
        if (finished := learner.finished()) is not learner.model:
            inference = self.inference = self._inference_of(finished)
        if current.validation and round_number < len(self._trials):
            self._trials[round_number].keep(inference, current.validation)
        # A stage that must first find its way cannot be squeezed into as few epochs as its best one.
        return recipe.epochs if kept and recipe.needed_above is not None else kept


def _learner_for(recipe: Recipe, plan: Plan) -> type[Learner]:
    if isinstance(recipe, MuonRecipe):
        return MuonTrainer
    if recipe.is_solved:
        return RidgeSolver if plan.network.is_bank else HeadSolver
    return Trainer if recipe.needed_above is None else Unfreezer
