"""Learns from a few checked rows how a file's labels go wrong. docs/method.md has the model.

Real mistakes follow patterns, which a teacher learns as if they were true. A checked row gives the pattern away, for
the rows that share its given label, its meaning or its words.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.predictions import Floats, softmax
from tdcl.sampling import Rows, shuffled

# How far a checked row's lesson carries, as the prior spread of a logit: to every row, and to those like it in...
_TO_ALL, _IN_LABEL, _IN_MEANING, _IN_WORDS = 0.7, 2.0, 2.0, 4.0
# The prior mean and spread of each clue's weight, in the order of `_describe`. It begins by trusting the given label.
_CLUE_MEANS, _CLUE_SPREADS = np.array([2.5, 0, 2, 0, 0]), np.array([3, 1, 5, 1, 4])
_LOWEST_LOG = -12
_GUESSES = 3
_MOST_CHECKS, _MOST_LANDMARKS = 5000, 1500
_CELLS_PER_PART = 1 << 21


@dataclass(frozen=True)
class _Cases:
    """Rows, each with a label that it was given or might have been."""

    rows: Rows
    given: Rows


class Corrector:
    """`logits` are a probe's, out of fold. `words` is a sparse matrix [row, token] of ones.

    The rows from `num_given` on were never given a label, and only teach.
    """

    def __init__(
        self,
        *,
        given: Rows,
        num_given: int,
        logits: NDArray[Any],
        vectors: NDArray[Any],
        name_vectors: NDArray[Any] | None,
        words: Any,
    ) -> None:
        self.given = given
        self.from_text = softmax(logits)
        self._num_given = num_given
        self._classes = logits.shape[1]
        centre = unit(vectors).mean(axis=0)
        self.vectors = unit(unit(vectors) - centre)
        no_names = np.zeros((self._classes, len(centre)))
        self._names = no_names if name_vectors is None else unit(unit(name_vectors) - centre)
        self._words = _by_rarity(words)
        self._usage = np.log(0.05 + self._classes * np.bincount(given, minlength=self._classes) / len(given))

    def correct(self, checked: Rows, answers: Rows) -> NDArray[Any]:
        """Each row's probability of each true class, given the `answers` for the rows `checked`."""
        size = len(self.given)
        if len(checked) == 0:
            return (self.given[:, None] == np.arange(self._classes)).astype(np.float32)
        used = _at_most(_MOST_CHECKS, len(checked))
        checked, answers = checked[used], answers[used]
        cases, owners, log_shares = self._cases(checked, answers)
        chosen = _at_most(_MOST_LANDMARKS, len(owners))
        landmarks = _Cases(cases.rows[chosen], cases.given[chosen])
        # Only a row that was really given a label can tell its neighbours what that label stands for.
        has_a_say = landmarks.rows < self._num_given
        votes = (answers[owners[chosen], None] == np.arange(self._classes)) * has_a_say[:, None]

        clues, kernel = self._describe(cases, landmarks, votes)
        strengths, directions = np.linalg.eigh(kernel[chosen].astype(np.float64))
        is_used = strengths > 1e-6 * strengths.max()
        whitening = directions[:, is_used] / np.sqrt(strengths[is_used])
        means = _CLUE_MEANS.copy()
        means[0] += np.log(self._classes - 1)  # so that the trust is the same for any number of classes
        clue_weights, weights = _fit(clues, kernel @ whitening, answers[owners], owners, log_shares, means)

        probabilities, weights = np.empty((size, self._classes), np.float32), whitening @ weights
        for rows in np.array_split(np.arange(size), 1 + size * max(self._classes, len(chosen)) // _CELLS_PER_PART):
            clues, kernel = self._describe(_Cases(rows, self.given[rows]), landmarks, votes)
            probabilities[rows] = softmax(np.tensordot(clue_weights, clues, 1) + kernel @ weights)
        return probabilities

    def _cases(self, checked: Rows, answers: Rows) -> tuple[_Cases, Rows, Floats]:
        """A row with no given label has a case for each that the probe thinks likely, and for its true one.

        Also returns which of `checked` owns each case, and the log of the case's share in it.
        """
        labels, log_shares = [], []
        for row, answer in zip(checked.tolist(), answers.tolist(), strict=True):
            guesses = self.given[row : row + 1]
            if row >= self._num_given:
                guesses = np.union1d(np.argsort(-self.from_text[row])[:_GUESSES], [answer])
            shares = self.from_text[row, guesses] + 1e-6
            labels.append(guesses)
            log_shares.append(np.log(shares / shares.sum()))
        owners = np.repeat(np.arange(len(checked)), list(map(len, labels)))
        return _Cases(checked[owners], np.concatenate(labels)), owners, np.concatenate(log_shares)

    def _describe(self, cases: _Cases, landmarks: _Cases, votes: NDArray[Any]) -> tuple[Floats, Floats]:
        """The clues [clue, case, class], and each case's likeness to each landmark."""
        vectors = self.vectors[cases.rows]
        in_label = cases.given[:, None] == landmarks.given
        in_meaning = vectors @ self.vectors[landmarks.rows].T
        in_words = (self._words[cases.rows] @ self._words[landmarks.rows].T).toarray()
        kernel = _TO_ALL**2 + _IN_LABEL**2 * in_label + _IN_MEANING**2 * in_meaning + _IN_WORDS**2 * in_words
        nearness = in_label * in_meaning.clip(0) ** 2 * (cases.rows[:, None] != landmarks.rows)
        clues = np.broadcast_arrays(
            cases.given[:, None] == np.arange(self._classes),
            np.log(self.from_text[cases.rows].clip(np.exp(_LOWEST_LOG))),
            vectors @ self._names.T,
            self._usage,
            nearness @ votes / (nearness.sum(axis=1, keepdims=True) + 0.1),
        )
        return np.array(clues, np.float64), kernel


def _fit(
    clues: Floats, features: Floats, answers: Rows, owners: Rows, log_shares: Floats, means: Floats
) -> tuple[Floats, Floats]:
    """The likeliest weights of the clues, and those of the features [feature, class]."""
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    num_clues, _, classes = clues.shape
    is_answer = answers[:, None] == np.arange(classes)

    def weights_of(point: Floats) -> tuple[Floats, Floats]:
        return means + _CLUE_SPREADS * point[:num_clues], point[num_clues:].reshape(-1, classes)

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        clue_weights, weights = weights_of(point)
        logs = log_softmax(np.tensordot(clue_weights, clues, 1) + features @ weights, axis=1)
        of_case = log_shares + logs[is_answer]
        of_row = np.logaddexp.reduceat(of_case, np.flatnonzero(np.diff(owners, prepend=-1)))
        errors = (np.exp(logs) - is_answer) * np.exp(of_case - of_row[owners])[:, None]
        gradient = np.concatenate([_CLUE_SPREADS * np.tensordot(clues, errors), (features.T @ errors).ravel()])
        return point @ point / 2 - of_row.sum(), gradient + point

    start = np.zeros(num_clues + features.shape[1] * classes)
    return weights_of(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 300}).x)


def _at_most(count: int, size: int) -> Rows:
    return np.sort(shuffled(np.arange(size), seed=0)[:count])


def unit(vectors: NDArray[Any]) -> NDArray[np.float32]:
    vectors = vectors.astype(np.float32)
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)


def _by_rarity(words: Any) -> Any:
    """Rows of unit length, in which a rare token counts for more. One that only a single row has links nothing."""
    counts = words.sum(axis=0)
    weighted = words * (np.log(words.shape[0] / counts.clip(1)) * (counts > 1))
    return (weighted / np.sqrt((weighted * weighted).sum(axis=1) + 1e-12)[:, None]).tocsr().astype(np.float32)
