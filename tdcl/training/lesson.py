"""What a model is taught: where it starts, the legs that it goes through, and which of its weights are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from tdcl.config.options import TrainingOptions
from tdcl.data.tokens import Encoded
from tdcl.frozen.vectors import Vectors
from tdcl.sampling import derive_seed
from tdcl.schedulers.plan import Plan
from tdcl.training.keepers import Best, Keeper


@dataclass(frozen=True, eq=False)
class Start:
    """The first weights: a pretrained model, or a run's best/. A probe's `vectors` spare a head start its own pass."""

    model: str
    vectors: Vectors | None = None
    may_be_kept: bool = False  # if training does not beat it on dev, as a head start always may


@dataclass(frozen=True)
class Thinning:
    """Leaves out other tokens in each epoch, so that a student learns more of a text than a guess rested on."""

    spared: Sequence[int]
    seed: int
    share: float = 0.15


@dataclass(frozen=True, eq=False)
class Leg:
    """Some rows and their plan. `options` has the budget and the rate's schedule, which each leg begins anew."""

    data: Encoded
    plan: Plan
    options: TrainingOptions
    weights: NDArray[np.float32] | None = None  # each example's factor on its loss
    thinning: Thinning | None = None

    def data_at(self, step: int) -> Encoded:
        """For the epoch that has this step of the leg."""
        if self.thinning is None:
            return self.data
        seed = derive_seed(self.thinning.seed, "thinning", step // self.steps_per_epoch)
        return replace(self.data, tokens=self.data.tokens.thinned(self.thinning.share, self.thinning.spared, seed))

    @property
    def steps(self) -> int:
        return self.options.last_step(len(self.data.examples))

    @property
    def steps_per_epoch(self) -> int:
        return self.options.steps_per_epoch(len(self.data.examples))


@dataclass(frozen=True, eq=False)
class Lesson:
    """Steps count on across the legs, and one optimizer serves them all, as the first one's options set it up."""

    start: Start
    legs: Sequence[Leg]
    keeper: Keeper = field(default_factory=Best)
    records_dynamics: bool = False  # of its one leg, which must be whole epochs

    @property
    def options(self) -> TrainingOptions:
        return self.legs[0].options

    @property
    def steps(self) -> int:
        return sum(leg.steps for leg in self.legs)

    def leg_at(self, step: int) -> tuple[int, int]:
        """The number of the leg that takes this step, and the step at which that leg begins. Both count from 0."""
        first = 0
        for number, leg in enumerate(self.legs[:-1]):
            if step < first + leg.steps:
                return number, first
            first += leg.steps
        return len(self.legs) - 1, first
