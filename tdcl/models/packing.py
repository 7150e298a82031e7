"""Lays a batch's sequences end to end for the dense layers, and in groups of similar length for attention."""

from dataclasses import dataclass

import numpy as np

from tdcl.data.tokens import concatenated_ranges, offsets_of
from tdcl.sampling import Rows


@dataclass(frozen=True)
class Packing:
    """Sequences are packed longest first. The grid is the groups' padded rectangles, flattened end to end."""

    order: Rows  # the batch's sequences, in packed order
    starts: Rows  # each packed sequence's first token
    lengths: Rows
    groups: list[tuple[int, int]]  # (sequences, padded length)
    token_of_cell: Rows  # padding cells point at token 0, and are masked
    cell_of_token: Rows
    is_padding: np.ndarray  # for each cell


def pack(lengths: Rows, group_cost: float) -> Packing:
    order = np.argsort(-lengths, kind="stable")
    lengths = lengths[order]
    groups = _cheapest_groups(lengths, group_cost)
    padded = np.repeat([length for _, length in groups], [count for count, _ in groups])
    cell_of_token = concatenated_ranges(offsets_of(padded)[:-1], lengths)
    token_of_cell = np.zeros(padded.sum(), np.int64)
    token_of_cell[cell_of_token] = np.arange(len(cell_of_token))
    is_padding = np.ones(len(token_of_cell), dtype=bool)
    is_padding[cell_of_token] = False
    return Packing(order, offsets_of(lengths)[:-1], lengths, groups, token_of_cell, cell_of_token, is_padding)


def _cheapest_groups(lengths: Rows, group_cost: float) -> list[tuple[int, int]]:
    """Cuts falling lengths into runs, to minimise the padded attention scores plus a fixed cost for each run."""
    cuts = np.flatnonzero(np.diff(lengths, prepend=-1, append=-1))
    area = lengths[cuts[:-1]] * (lengths[cuts[:-1]] + 64.0)  # scores, plus copying that is linear in the length
    cost, previous = np.zeros(len(cuts)), np.zeros(len(cuts), np.int64)
    for end in range(1, len(cuts)):
        candidates = cost[:end] + (cuts[end] - cuts[:end]) * area[:end]
        previous[end] = candidates.argmin()
        cost[end] = candidates[previous[end]] + group_cost
    groups, end = [], len(cuts) - 1
    while end:
        begin = int(previous[end])
        groups.append((int(cuts[end] - cuts[begin]), int(lengths[cuts[begin]])))
        end = begin
    return groups[::-1]
