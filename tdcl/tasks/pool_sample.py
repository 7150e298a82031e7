"""Keeps an even, seeded sample of rows that come a few thousand at a time."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.sampling import Rows

Draws = NDArray[np.uint64]


def draws_of(keys: Iterable[str], seed: int) -> Draws:
    salt = f"{seed}/pool/"
    digests = (hashlib.blake2b((salt + key).encode(errors="replace"), digest_size=8).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<u8")


class EvenSample:
    """The groups take turns to give their row with the lowest draw, until there are `size` rows.

    So a larger size gives a superset. Later rows can only push a row back, so one that is out of reach is dropped.
    """

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._seed = size, seed
        self._pieces: list[dict[str, NDArray[Any]]] = []
        self._held = 0

    def add(self, columns: Mapping[str, Sequence[Any]], draws: Draws, rows: Rows) -> None:
        """Offers those `rows` of the columns, one of which is "groups"."""
        piece = {name: np.fromiter(cells, object, len(draws))[rows] for name, cells in columns.items()}
        groups = piece["groups"].tolist()
        turns = dict(zip(names := list(set(groups)), draws_of(names, self._seed).tolist(), strict=True))
        self._pieces.append(piece | {"draws": draws[rows], "turns": np.array([turns[g] for g in groups], np.uint64)})
        self._held += len(rows)
        if self._held > 1.25 * self._size:
            self._prune()

    def columns(self) -> dict[str, list[Any]]:
        """The rows are in the order in which they came."""
        if not self._held:
            return {}
        self._prune()
        return {name: cells.tolist() for name, cells in self._pieces[0].items() if cells.dtype == object}

    def _prune(self) -> None:
        rows = {name: np.concatenate([piece[name] for piece in self._pieces]) for name in self._pieces[0]}
        order = np.lexsort((rows["draws"], rows["turns"]))
        turns = rows["turns"][order]
        ranks = np.arange(len(order)) - np.searchsorted(turns, turns)
        kept = np.sort(order[np.argsort(ranks, kind="stable")[: self._size]])
        self._pieces, self._held = [{name: cells[kept] for name, cells in rows.items()}], len(kept)


class KeySet:
    """A set of whole numbers at 8 bytes each, as a few sorted arrays."""

    def __init__(self, keys: Iterable[Rows] = ()) -> None:
        self._runs: list[Rows] = []
        for some in keys:
            self.add(some)

    def has(self, keys: Rows) -> NDArray[np.bool_]:
        found = np.zeros(len(keys), bool)
        for run in self._runs:
            found |= run[np.searchsorted(run, keys) % len(run)] == keys
        return found

    def add(self, keys: Rows) -> None:
        run = np.sort(keys)
        while self._runs and len(self._runs[-1]) <= len(run):
            run = np.concatenate([self._runs.pop(), run])
            run.sort(kind="stable")
        self._runs += [run] if len(run) else []
