"""How many steps a curriculum takes. docs/results.md has the evidence."""

from dataclasses import dataclass
from typing import Literal

from tdcl.config.fields import option
from tdcl.config.options import CurriculumOptions
from tdcl.schedulers.base import Scheduler

_SHORT_PERCENT = 20


@dataclass(frozen=True, kw_only=True)
class Ruled:
    """What the configs of the paper's schedulers share."""

    curriculum_rule: Literal["short", "paper"] = option(
        "short", f"end within {_SHORT_PERCENT}% of the budget, or take as long as in the paper", formerly="paper"
    )


def is_short(scheduler: Scheduler) -> bool:
    return isinstance(scheduler.config, Ruled) and scheduler.config.curriculum_rule == "short"


def curriculum_length(
    scheduler: Scheduler, options: CurriculumOptions, budget: int, best_step: int | None = None
) -> tuple[int, str]:
    """T, and the rule that set it. `best_step` is the baseline's."""
    if options.curriculum_steps:
        return options.curriculum_steps, "as --curriculum-steps says"
    if is_short(scheduler):
        return -(-_SHORT_PERCENT * budget // 100), f"{_SHORT_PERCENT}% of the budget, by --curriculum-rule short"
    if best_step is None:
        return -(-budget // 2), "half of the budget, as there is no baseline"
    return max(1, -(-9 * best_step // 10)), f"90% of the baseline's best step, {best_step:,}"
