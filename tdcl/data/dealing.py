"""Shares out rows that must stay together, such as a customer's, and spreads each class as evenly as it can."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import chain

import numpy as np

from tdcl.data.examples import Examples
from tdcl.sampling import Rows

_TAG_PREFIX = re.compile(r"^[BIESLU]-")


def classes_by_row(examples: Examples) -> list[Collection[str]]:
    """A row's class, labels or kinds of tag. Where there are no such things, all rows are of the class ""."""
    if examples.has_classes:
        classes = [(name,) for name in examples.label_names]
        return [classes[label] for label in examples.labels.tolist()]
    if not examples.label_names:
        return [("",)] * len(examples)
    kinds = {name: name if examples.parts is None else _TAG_PREFIX.sub("", name) for name in examples.label_names}
    return [sorted({kinds[name] for name in target if name in kinds}) for target in examples.targets]


def rarest_classes(examples: Examples) -> Rows:
    """The rarest of each row's labels or kinds of tag, as a number. Rows with none share one."""
    by_row = classes_by_row(examples)
    sizes = Counter(chain.from_iterable(by_row))
    places = {name: place for place, (_, name) in enumerate(sorted((size, name) for name, size in sizes.items()))}
    return np.array([min(map(places.__getitem__, names), default=len(places)) for names in by_row], np.int64)


class Clusters:
    """The sets of rows that no split may part. Each is known by its first row, and `firsts` has those in `order`."""

    def __init__(self, examples: Examples, order: Rows) -> None:
        self.of_rows = examples.originals
        self.firsts: list[int] = order[self.of_rows[order] == order].tolist()
        self.sizes: list[int] = np.bincount(self.of_rows).tolist()
        self.classes: dict[int, dict[str, int]] = {first: {} for first in self.firsts}
        self.class_sizes: Counter[str] = Counter()
        for first, names in zip(self.of_rows.tolist(), classes_by_row(examples), strict=True):
            for name in names:
                self.classes[first][name] = self.classes[first].get(name, 0) + 1
                self.class_sizes[name] += 1

    def confined_classes(self) -> list[str]:
        """Those whose rows are all in one cluster."""
        return [name for counts in self.classes.values() for name in counts if counts[name] == self.class_sizes[name]]

    def dealt(self, num_parts: int) -> Rows:
        """Each row's part. The largest clusters go first, each to the part that has least of its classes."""
        shares = {name: [0.0] * num_parts for name in self.class_sizes}
        filled, parts = [0] * num_parts, np.empty(len(self.of_rows), np.int64)
        for first in sorted(self.firsts, key=lambda first: -self.sizes[first]):
            own = [(shares[name], count / self.class_sizes[name]) for name, count in self.classes[first].items()]
            *_, part = min((sum(had[at] * more for had, more in own), filled[at], at) for at in range(num_parts))
            parts[first] = part
            filled[part] += self.sizes[first]
            for had, more in own:
                had[part] += more
        return parts[self.of_rows]
