"""Schedulers that draw from a pool of the easiest examples, which grows at every step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tdcl.config.fields import option
from tdcl.schedulers.base import Scheduler, register_scheduler
from tdcl.schedulers.course import Course
from tdcl.schedulers.length import Ruled
from tdcl.schedulers.phases import Phase


@register_scheduler("comp")
class Competence(Scheduler):
    """Uniform draws from a growing pool of the easiest examples."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Ruled):
        pacing: Literal["root", "linear", "quadratic", "exponential", "step"] = option("root", "how the pool grows")
        initial_competence: float = option(0.01, "share of the data in the first pool", above=0, at_most=1)
        pacing_degree: float = option(2.0, "degree of the root", at_least=1)
        pacing_steps: int = option(4, "number of jumps, for --pacing step", at_least=1)
        pool_rounding: Literal["up", "above"] = option("up", "a pool has ceil(cN) examples, or floor(cN) + 1")

    def phases(self, course: Course) -> Sequence[Phase]:
        if self.config.pool_rounding == "above":
            size = len(course.ranking)
            return [course.growing_pool(lambda progress: (np.floor(self.competence(progress) * size) + 1) / size)]
        return [course.growing_pool(self.competence)]

    def competence(self, progress: NDArray[np.float64]) -> NDArray[np.float64]:
        start, degree, jumps = self.config.initial_competence, self.config.pacing_degree, self.config.pacing_steps
        match self.config.pacing:
            case "root":
                return np.maximum(start, (progress * (1 - start**degree) + start**degree) ** (1 / degree))
            case "linear":
                return start + (1 - start) * progress
            case "quadratic":
                return start + (1 - start) * progress**2
            case "exponential":
                return start ** (1 - progress)
            case _:
                return start + (1 - start) * np.floor(progress * jumps) / jumps


@register_scheduler("compvar")
class CompetenceVar(Competence):
    """As comp, drawing in proportion to variability."""

    weights = "variability"
