from dataclasses import dataclass

import numpy as np

import tdcl


@tdcl.register_scheduler("staircase")
class Staircase(tdcl.Scheduler):
    """Opens the ranking in equal slices."""

    difficulty = "confidence"

    @dataclass(frozen=True)
    class Config:
        stages: int = tdcl.option(4, "number of slices", at_least=1)

    def phases(self, course: tdcl.Course) -> list[tdcl.Phase]:
        stages = self.config.stages
        return [course.growing_pool(lambda progress: (np.floor(progress * stages) + 1) / stages)]
