"""Lists of different lengths, stored end to end."""

from typing import Any

import numpy as np

from tdcl.sampling import Rows


def offsets_of(lengths: Any) -> Rows:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def concatenated_ranges(starts: Rows, lengths: Rows) -> Rows:
    """`range(start, start + length)` for each pair, end to end."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
