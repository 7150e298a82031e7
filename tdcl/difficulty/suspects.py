"""The list of examples most likely to be mislabelled."""

from typing import Any

import numpy as np

from tdcl.data.export import typed_ids
from tdcl.difficulty.dynamics import Dynamics
from tdcl.difficulty.label_noise import LabelNoise
from tdcl.errors import UserError


def find_suspects(dynamics: Dynamics, count: int | None = None) -> dict[str, Any]:
    """The `count` examples most likely to be mislabelled, worst first; by default as many as seem to be.

    The columns are `id`, `line` and `text` where known, `label`, `suggested_label`, and the teacher's
    `label_probability` and `suggested_probability`.
    """
    return Suspects(dynamics).table(count)


class Suspects:
    def __init__(self, dynamics: Dynamics) -> None:
        self._dynamics = dynamics
        self._noise = LabelNoise(dynamics)

    @property
    def estimate(self) -> int | None:
        """How many labels are wrong, or None if the teacher cannot tell."""
        fit = self._noise.fit
        return None if fit is None else round(fit.share * len(self._noise.seen))

    def sentence(self) -> str:
        fit, size = self._noise.fit, len(self._noise.seen)
        if fit is None:
            return (
                "The teacher does little better than always giving the commonest label, so it cannot tell which "
                "labels are wrong. Fine-tune a stronger one, or for longer "
                "(--no-teacher-probe, --teacher-model, --teacher-epochs)."
            )
        span = f"{round(fit.low * size):,} to {round(fit.high * size):,}"
        doubt = "" if fit.low else ", so the teacher's own mistakes may explain them all"
        if not self.estimate:
            return f"None of the {size:,} labels is clearly wrong; the evidence allows {span}."
        return (
            f"About {self.estimate:,} of {size:,} labels ({fit.share:.1%}) seem wrong; "
            f"the evidence allows {span}{doubt}."
        )

    def table(self, count: int | None) -> dict[str, Any]:
        dynamics, noise = self._dynamics, self._noise
        if count is None and self.estimate is None:
            raise UserError(f"{self.sentence()} To list its worst examples anyway, give their number.")
        if count is not None and count < 0:
            raise UserError(f"The number of suspects must not be negative, but it is {count}.")
        ranked = noise.seen[np.argsort(noise.support[noise.seen], kind="stable")]
        rows = ranked[: self.estimate if count is None else count]
        gold, others = dynamics.gold[rows], noise.probabilities(rows)
        others[np.arange(len(rows)), gold] = -1
        names = np.array(dynamics.label_names, dtype=object)
        shown = {"id": typed_ids(dynamics.ids), "line": dynamics.lines, "text": dynamics.texts}
        return {
            **{name: [cells[row] for row in rows.tolist()] for name, cells in shown.items() if cells is not None},
            "label": names[gold],
            "suggested_label": names[others.argmax(axis=1)],
            "label_probability": noise.support[rows],
            "suggested_probability": others.max(axis=1),
        }
