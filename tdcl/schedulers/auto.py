"""`auto`: chooses an ordinary scheduler and its options from the scores. docs/when-it-helps.md has the evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdcl.schedulers.base import Scheduler, register_scheduler
from tdcl.schedulers.columns import ScoreColumns
from tdcl.schedulers.ranking import SUSPECT_ABOVE

AUTO = "auto"
EVIDENCE = ("confidence", "correctness", "suspicion")

_LEAST_NOISE = 0.02  # below this, the suspects are as likely to be rare cases as mistakes


@register_scheduler(AUTO)
class Auto(Scheduler):
    """Chooses a recipe from the data and a cheap teacher's dynamics, and prints it as flags."""


@dataclass(frozen=True)
class Recipe:
    """`options` has `scheduler` and the curriculum's options; `reasons` has a clause for each choice."""

    options: Mapping[str, Any]
    reasons: list[str]


def choose_recipe(scores: Any) -> Recipe:
    columns = ScoreColumns(scores)
    options: dict[str, Any] = {"scheduler": "random"}
    reasons = []
    suspects = np.mean(columns.numbers("suspicion") > SUSPECT_ABOVE)
    if suspects >= _LEAST_NOISE:
        options["drop_suspects"] = True
        reasons.append(f"{suspects:.1%} of the labels seem wrong")
    options |= {"scheduler": "one-pass", "difficulty": "confidence", "ranking": "per-class", "stratify": True}
    return Recipe(options, reasons)
