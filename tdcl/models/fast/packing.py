"""Groups packed sequences by length, so that attention pads little."""

import numpy as np

from tdcl.data.ragged import concatenated_ranges, offsets_of
from tdcl.sampling import Rows

# In attention scores: what each token costs to copy, and what each group costs to launch.
_TOKEN_COST = 64
_GROUP_COST = 150_000


class Grid:
    """Each group is a padded block [sequence, position], and the grid is those blocks flattened.

    `lengths` must not rise. A GPU gets one group, for a fused kernel that takes any strides.
    """

    def __init__(self, lengths: Rows, heads: int, *, for_gpu: bool) -> None:
        self.for_gpu = for_gpu
        self.groups = [(len(lengths), int(lengths[0]))] if for_gpu else _cheapest_groups(lengths, _GROUP_COST / heads)
        counts, widths = zip(*self.groups, strict=True)
        padded = np.repeat(widths, counts)
        positions = concatenated_ranges(np.zeros_like(padded), padded)
        self.is_padding = positions >= np.repeat(lengths, padded)
        # A padding cell repeats its sequence's first token, and is masked.
        self.token_of_cell = np.repeat(offsets_of(lengths)[:-1], padded) + positions * ~self.is_padding

    def moves(self, parts: int, heads: int) -> tuple[Rows, Rows, Rows]:
        """Indices from slices [token, part, head] to [group, part, sequence, head, position], back, and of padding."""
        within_token = np.arange(parts * heads).reshape(parts, 1, heads, 1)
        bounds = offsets_of([count * length for count, length in self.groups])
        slices, padding = [], []
        for (count, length), start, end in zip(self.groups, bounds, bounds[1:], strict=False):
            block = self.token_of_cell[start:end].reshape(count, 1, length) * within_token.size + within_token
            slices.append(block.ravel())
            padding.append(np.broadcast_to(self.is_padding[start:end].reshape(count, 1, length), block.shape).ravel())
        forth, is_padding = np.concatenate(slices), np.concatenate(padding)
        real = np.flatnonzero(~is_padding)
        back = np.empty_like(real)
        back[forth[real]] = real
        return forth, back, np.flatnonzero(is_padding)


def _cheapest_groups(lengths: Rows, group_cost: float) -> list[tuple[int, int]]:
    """Cuts the lengths into runs so as to minimise the padded work plus a fixed cost for each run."""
    cuts = np.flatnonzero(np.diff(lengths, prepend=-1, append=-1))
    work = lengths[cuts[:-1]] * (lengths[cuts[:-1]] + _TOKEN_COST)
    cost, previous = np.zeros(len(cuts)), np.zeros(len(cuts), np.int64)
    for end in range(1, len(cuts)):
        candidates = cost[:end] + (cuts[end] - cuts[:end]) * work[:end]
        previous[end] = candidates.argmin()
        cost[end] = candidates[previous[end]] + group_cost
    groups, end = [], len(cuts) - 1
    while end:
        begin = int(previous[end])
        groups.append((int(cuts[end] - cuts[begin]), int(lengths[cuts[begin]])))
        end = begin
    return groups[::-1]
