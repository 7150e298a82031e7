"""Schedulers that go through buckets of difficulty, one stage each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tdcl.config.fields import option
from tdcl.sampling import Rows
from tdcl.schedulers.base import Scheduler, register_scheduler
from tdcl.schedulers.course import Course
from tdcl.schedulers.length import Ruled, is_short
from tdcl.schedulers.phases import Phase


class Staged(Scheduler):
    difficulty = "correctness"

    @dataclass(frozen=True, kw_only=True)
    class Config:
        num_buckets: int = option(10, "equal buckets, unless the metric is a count", at_least=1, at_most=10_000)
        carry_by: Literal["possible", "filled"] = option("possible", "the buckets whose number divides what returns")
        even_batches: bool = option(False, "make a stage's batches equal in size, in place of a short last one")

    def carried(self, sizes: Rows, possible: int) -> Rows:
        """How many examples of each bucket return in every later stage."""
        raise NotImplementedError

    def phases(self, course: Course) -> Sequence[Phase]:
        sizes, possible = course.buckets(self.config.num_buckets)
        carried = self.carried(sizes, len(sizes) if self.config.carry_by == "filled" else possible)
        bucket = np.arange(len(sizes))

        def counts(stage: int) -> Rows:
            return carried * (bucket < stage) + sizes * (bucket == stage)

        within = course.curriculum_steps if is_short(self) else None
        return [course.stages(sizes, counts, even=self.config.even_batches, within=within)]


@register_scheduler("anneal")
class Anneal(Staged):
    """One stage per bucket, with a small share of each earlier bucket."""

    @dataclass(frozen=True, kw_only=True)
    class Config(Staged.Config, Ruled):
        pass

    def carried(self, sizes: Rows, possible: int) -> Rows:
        return -(-sizes // possible)


@register_scheduler("annealvar")
class AnnealVar(Anneal):
    """As anneal, drawing from earlier buckets in proportion to variability."""

    weights = "variability"


@register_scheduler("baby-step")
class BabyStep(Staged):
    """One stage per bucket, with all of the earlier buckets."""

    def carried(self, sizes: Rows, possible: int) -> Rows:
        return sizes


@register_scheduler("one-pass")
class OnePass(Staged):
    """One stage per bucket, with nothing of the earlier buckets."""

    def carried(self, sizes: Rows, possible: int) -> Rows:
        return np.zeros_like(sizes)
