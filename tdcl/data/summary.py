"""Tells the user what was read, before anything trains."""

from collections.abc import Callable, Mapping

import numpy as np

from tdcl.data.examples import Examples


def describe(named: Mapping[str, Examples], num_cut: Callable[[Examples], int], max_length: int) -> str:
    train = named["train"]
    seen = {train.content(row) for row in range(len(train))}
    width = max(map(len, named))
    lines = [f"{'split':<{width}} {'rows':>9} {f'cut at {max_length}':>11} {'in train':>9}  source"]
    for name, split in named.items():
        overlap = "" if split is train else f"{sum(split.content(row) in seen for row in range(len(split))):,}"
        note = " (no labels)" if split.labels is None else ""
        lines.append(f"{name:<{width}} {len(split):>9,} {num_cut(split):>11,} {overlap:>9}  {split.source}{note}")
    counts = np.bincount(train.labels, minlength=train.num_outputs)
    kind = "classes" if train.choices is None else "answer positions"
    return "\n".join([*lines, f"{train.num_outputs} {kind}: {class_shares(counts, train.output_names)}"])


def class_shares(counts: np.ndarray, names: list[str], limit: int = 8) -> str:
    """The share of each class, or of the largest and smallest when there are many."""
    shares = counts / counts.sum()
    parts = [f"{names[label]} {shares[label]:.1%}" for label in np.argsort(-shares, kind="stable")]
    return ", ".join(parts if len(parts) <= limit else [*parts[: limit // 2], "...", *parts[-limit // 2 :]])
