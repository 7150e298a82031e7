"""Linear models with an L2 penalty, on features in memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from tdcl.sampling import Rows

_ITERATIONS = 60
_ROWS_PER_PART = 1 << 14
_PENALTIES = [30 / 3**step for step in range(9)]


class Fit(NamedTuple):
    weight: Tensor
    bias: Tensor
    trust: Tensor  # the factor of any old outputs


@dataclass(frozen=True, eq=False)
class Problem:
    """`loss` takes outputs and targets, and gives a figure for each row. A fit adds to any `old` outputs."""

    features: Tensor
    targets: Tensor
    weights: Tensor
    loss: Callable[[Tensor, Tensor], Tensor]
    old: Tensor | None = None

    def take(self, rows: Rows | slice) -> Self:
        old = None if self.old is None else self.old[rows]
        return replace(
            self, features=self.features[rows], targets=self.targets[rows], weights=self.weights[rows], old=old
        )

    def total_loss(self, fit: Fit) -> Tensor:
        outputs = nn.functional.linear(self.features, fit.weight, fit.bias)
        return self.loss(outputs if self.old is None else outputs + fit.trust * self.old, self.targets) @ self.weights

    def solve(self, penalty: float, *, on_others: float = 0, has_bias: bool = True) -> Fit:
        """The `penalty` is on the weights, and `on_others` on the bias and the trust."""
        size, width = self.targets.shape
        weight = torch.zeros(width, self.features.shape[1], requires_grad=True)
        fit = Fit(weight, torch.zeros(width, requires_grad=has_bias), torch.zeros(1, requires_grad=True))
        optimizer = torch.optim.LBFGS(fit, max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            others = fit.bias.square().sum() + fit.trust.square().sum()
            total = (penalty * weight.square().sum() + on_others * others) / (2 * size)
            total.backward()
            for start in range(0, size, _ROWS_PER_PART):
                part = self.take(slice(start, start + _ROWS_PER_PART)).total_loss(fit) / size
                part.backward()
                total = total.detach() + part.detach()
            return total

        with torch.enable_grad():
            optimizer.step(loss)
        return Fit(*(part.detach() for part in fit))

    def best_penalty(self, folds: Rows, *, on_others: float) -> float:
        """Lowers it while the loss of held-out rows falls. The folds number from 0, and a row in none has -1."""
        splits = [
            (self.take(np.flatnonzero((folds >= 0) & (folds != fold))), self.take(np.flatnonzero(folds == fold)))
            for fold in range(folds.max() + 1)
        ]
        best, lowest = _PENALTIES[0], math.inf
        for penalty in _PENALTIES if len(splits) > 1 else ():
            loss = sum(float(held.total_loss(rest.solve(penalty, on_others=on_others))) for rest, held in splits)
            if loss >= lowest:
                break
            best, lowest = penalty, loss
        return best
