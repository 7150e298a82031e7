"""What lies over a training split without changing it, so that its fingerprint and its scores stay valid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tdcl.data.examples import Examples
from tdcl.errors import UserError


@dataclass(frozen=True, kw_only=True, eq=False)
class Supervision:
    """How much each training example's loss counts. Only the ratios of the weights matter."""

    ids: Sequence[str]
    weights: ArrayLike

    @classmethod
    def balancing(cls, examples: Examples) -> "Supervision":
        """Gives every class the same total weight."""
        if examples.soft_labels is None:
            return cls(ids=examples.ids, weights=1 / np.bincount(examples.labels)[examples.labels])
        parts = examples.soft_labels.parts
        sizes = np.maximum(1, sum(part.dense().sum(axis=0, dtype=np.float64) for part in parts()))
        return cls(ids=examples.ids, weights=np.concatenate([part.dense() @ (1 / sizes) for part in parts()]))

    def weights_for(self, examples: Examples) -> NDArray[np.float64]:
        """Joins by id."""
        weights, positions = np.asarray(self.weights, np.float64), {str(name): row for row, name in enumerate(self.ids)}
        if weights.shape != (len(self.ids),) or positions.keys() != set(examples.ids):
            raise UserError(f"The supervision is not for the ids of {examples.source}. Give each example one weight.")
        if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
            raise UserError("The supervision's weights must be finite, not negative, and not all zero.")
        return weights[[positions[name] for name in examples.ids]]


def loss_weights(layers: Sequence[Supervision], examples: Examples) -> NDArray[np.float32] | None:
    """The product of the layers' weights, scaled to a mean of 1 so that the learning rate keeps its meaning."""
    if not layers:
        return None
    weights = np.prod([layer.weights_for(examples) for layer in layers], axis=0)
    return (weights / weights.mean()).astype(np.float32)
