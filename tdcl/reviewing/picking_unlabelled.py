"""Chooses the unlabelled rows that are most worth a label: in doubt, on topic, and unlike each other."""

import heapq
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.predictions import Floats
from tdcl.progress import showing_progress
from tdcl.reviewing.corrector import unit
from tdcl.sampling import Rows

_SHORTLIST = 4000
_ROWS_PER_PART = 1000
_OUTLYING_SHARE = 0.05  # of the labelled rows; a row as far from the others as these counts half
_SOFTNESS = 0.3  # of that edge, in standard deviations
_LEAST_TOPICAL = 0.02  # so that many unfamiliar rows that are alike, as a new class's are, still get a pick
_STRANGE, _SHARE_OF_STRANGE = 0.1, 0.05  # rows that are less on topic than that get at most this share of the picks
_FEW_CLASSES, _WEAK_ACCURACY, _FOLDS = 16, 0.6, 5

Units = NDArray[np.float32]  # vectors of length 1


@dataclass(frozen=True, kw_only=True)
class Known:
    """Frozen vectors of the rows with `labels`, of those to leave out, and of the names of the classes `named`."""

    labelled: NDArray[Any]
    labels: Rows
    left_out: NDArray[Any]
    names: NDArray[Any]
    named: Rows


@dataclass(frozen=True)
class Suggestions:
    """The most useful row comes first."""

    rows: Rows
    labels: Rows
    num_strange: int  # in the whole pool
    at_random: bool = False


def pick_unlabelled(known: Known, pool: NDArray[Any], count: int, seed: int) -> Suggestions:
    labelled, left_out = unit(known.labelled), unit(known.left_out)
    head, topic = _Head(known), _Topic(labelled, left_out)
    doubt, topical, parts = np.empty(len(pool)), np.empty(len(pool)), _parts(len(pool))
    with showing_progress("Weighing the unlabelled rows", 0, None) as show:
        for part in parts:
            vectors = unit(pool[part])
            second, best = np.partition(head.logits(vectors), -2, axis=1)[:, -2:].T
            doubt[part], topical[part] = np.exp((second - best) / 2), topic.fit_of(vectors)
            show(part.stop, "")
    generator = np.random.default_rng(seed)
    if at_random := _doubt_says_little(known):
        drawn = _weighted_sample(topical + 1e-12, generator)[0]
        is_strange = topical[drawn] < _STRANGE
        is_surplus = is_strange & (np.cumsum(is_strange) > np.ceil(_SHARE_OF_STRANGE * count))
        rows = drawn[np.argsort(is_surplus, kind="stable")[:count]]
    else:
        shortlist, worth = _weighted_sample(doubt * topical + 1e-12, generator)
        centre = labelled.mean(axis=0)
        covered = unit(np.concatenate([labelled, left_out]) - centre)
        vectors, is_strange = unit(unit(pool[shortlist]) - centre), topical[shortlist] < _STRANGE
        rows = shortlist[_most_covering(vectors, worth, is_strange, covered, count)]
    return Suggestions(rows, head.answers(unit(pool[rows])), int(np.count_nonzero(topical < _STRANGE)), at_random)


def _doubt_says_little(known: Known) -> bool:
    """If even a few classes are beyond the frozen model, a fine-tuned one will find other rows hard."""
    sizes = np.unique(known.labels, return_counts=True)[1]
    if len(sizes) >= _FEW_CLASSES or sizes.max() < 2 * _FOLDS:
        return False
    folds, right = np.argsort(np.argsort(known.labels, kind="stable")) % _FOLDS, 0
    for is_held in (folds == fold for fold in range(_FOLDS)):
        head = _Head(replace(known, labelled=known.labelled[~is_held], labels=known.labels[~is_held]))
        right += int(np.sum(head.answers(unit(known.labelled[is_held])) == known.labels[is_held]))
    return right < _WEAK_ACCURACY * len(folds)


class _Head:
    """A logistic regression, as a head start fits it. A class's name counts as one more row of it."""

    def __init__(self, known: Known) -> None:
        import torch

        from tdcl.frozen.linear_head import logistic_regression

        vectors = unit(np.concatenate([known.labelled, known.names]))
        self._classes, labels = np.unique(np.concatenate([known.labels, known.named]), return_inverse=True)
        self._centre, self._spread = vectors.mean(axis=0), np.sqrt(vectors.var(axis=0).sum() + 1e-12)
        features = torch.from_numpy((vectors - self._centre) / self._spread)
        targets = torch.nn.functional.one_hot(torch.from_numpy(labels), max(2, len(self._classes))).float()
        weight, bias, _ = logistic_regression(features, targets, torch.ones(len(labels)), has_bias=True)
        self._weight, self._bias = weight.numpy(), bias.numpy()

    def logits(self, vectors: Units) -> Floats:
        return (vectors - self._centre) / self._spread @ self._weight.T + self._bias

    def answers(self, vectors: Units) -> Rows:
        return self._classes[self.logits(vectors)[:, : len(self._classes)].argmax(axis=1)]


class _Topic:
    """A row is on topic if it is as near to a labelled row as those are to each other, and no nearer to one left out.

    A head cannot tell: it is in most doubt about the rows that belong to no class.
    """

    def __init__(self, labelled: Units, left_out: Units) -> None:
        self._labelled, self._left_out = np.unique(labelled, axis=0), left_out
        nearness = np.empty(len(self._labelled))
        for rows in _parts(len(nearness)):
            likeness = self._labelled[rows] @ self._labelled.T
            np.fill_diagonal(likeness[:, rows], -1)
            nearness[rows] = likeness.max(axis=1)
        self._edge, self._width = np.quantile(nearness, _OUTLYING_SHARE), _SOFTNESS * nearness.std() + 1e-6

    def fit_of(self, vectors: Units) -> Floats:
        """From 0 to 1."""
        from scipy.special import expit

        near, near_left_out = (_nearness(vectors, others) for others in (self._labelled, self._left_out))
        is_familiar = np.maximum(expit((near - self._edge) / self._width), _LEAST_TOPICAL)
        return is_familiar * expit((near - near_left_out) / self._width)


def _weighted_sample(worth: Floats, generator: np.random.Generator) -> tuple[Rows, Floats]:
    """Some rows, and the worth of all those that each stands for (priority sampling; Duffield et al. 2007)."""
    priorities = worth / (1 - generator.random(len(worth)))
    rows, others = np.split(np.argsort(-priorities, kind="stable"), [_SHORTLIST])
    return rows, np.maximum(worth[rows], priorities[others].max(initial=0))


def _most_covering(vectors: Units, worth: Floats, is_strange: NDArray[np.bool_], covered: Units, count: int) -> Rows:
    """One by one, the row that speaks for the most worth that no other speaks for.

    A row's gain can only fall, so it is worked out again only when it seems to be the best.
    """
    voices, heard = vectors @ vectors.T, _nearness(vectors, covered).clip(0) ** 2
    np.square(voices.clip(0, out=voices), out=voices)
    queue, chosen = [(-np.inf, row) for row in range(len(vectors))], list[int]()
    room = _SHARE_OF_STRANGE * count
    while queue and len(chosen) < count:
        _, row = heapq.heappop(queue)
        loss = -float((voices[row] - heard).clip(0) @ worth)
        if is_strange[row] and room <= 0:
            loss *= 1e-9  # only when no other row is left
        if queue and loss > queue[0][0]:
            heapq.heappush(queue, (loss, row))
        else:
            chosen.append(row)
            room -= is_strange[row]
            heard = np.maximum(heard, voices[row])
    return np.array(chosen, np.int64)


def _nearness(vectors: Units, others: Units) -> Floats:
    """The cosine to the nearest of `others`."""
    return np.concatenate([(vectors[rows] @ others.T).max(axis=1, initial=-1) for rows in _parts(len(vectors))])


def _parts(size: int) -> list[slice]:
    return [slice(start, min(size, start + _ROWS_PER_PART)) for start in range(0, size, _ROWS_PER_PART)]
