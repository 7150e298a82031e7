"""Lays checked and corrected labels over a task's splits."""

import hashlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples, Revision, Splits
from tdcl.errors import UserError
from tdcl.messages import log
from tdcl.reviewing.matching import match_checks
from tdcl.reviewing.new_rows import NewRows, find_new_rows
from tdcl.reviewing.sheets import ANSWER, LEFT_OUT, TEXTS, UNCHECKED, Check, read_checks, text_key
from tdcl.sampling import Rows

_FEWEST_JUDGING = 10
_JUDGING_SHARE = 0.3  # of trusted rows, as of a sheet's
_FEWEST_ONE_SIDED = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Review:
    """`pool` has every row whose label may be wrong, as it was given: those of the training file, of a dev file,
    and then trusted rows that are in neither. `ids`, `lines`, `files` and `checks` are by row of the pool.

    `splits` may be a sample of `whole`. `guesses_dev` is for stored runs whose dev labels are the corrector's.
    `new_rows` never had a label to be wrong, so they stay out of the pool.
    """

    splits: Splits
    whole: Splits
    pool: Examples
    ids: list[str]
    lines: list[int | None]
    files: list[str | None]
    train_rows: Rows
    dev_rows: Rows
    num_listed: int  # the rows of the training file, which include a dev split that was held out
    num_given: int  # all but the trusted rows that were added
    checks: dict[int, Check]
    guesses_dev: bool
    is_dev_latest: bool  # then no older row may judge
    new_rows: NewRows

    @property
    def corrects(self) -> bool:
        """Sheets that only bring new rows leave the given labels alone."""
        return bool(self.checks) or not self.new_rows.asked

    @property
    def next_round(self) -> int:
        return 1 + max((check.round for check in (*self.checks.values(), *self.new_rows.asked.values())), default=0)

    @cached_property
    def answers(self) -> Rows:
        """For each row of the pool, its true class, or UNCHECKED or LEFT_OUT."""
        answers = np.full(len(self.pool), UNCHECKED)
        answers[list(self.checks)] = [check.answer for check in self.checks.values()]
        return answers

    @cached_property
    def telling_rows(self) -> Rows:
        """The checked rows that show how the training labels go wrong. A dev file may be labelled in another way."""
        rows = np.flatnonzero(self.answers >= 0)
        return rows[(rows < self.num_listed) | (rows >= self.num_given)]

    @property
    def holds_out_dev(self) -> bool:
        return self.num_listed > len(self.train_rows)

    @cached_property
    def judging_rows(self) -> Rows:
        """The checked rows that become dev in place of held-out ones, whose labels are as wrong as the others.

        With their copies, they are no more than were held out. There are none if too few would serve.
        """
        pool, room = self.pool, len(self.dev_rows)
        rows = pool.lottery(0, "judging")
        rows = rows[self.answers[rows] >= 0]
        if self.is_dev_latest:
            rows = rows[np.isin(rows, self.dev_rows)]
        if self.guesses_dev or not self.holds_out_dev:
            return rows[:0]
        drawn = rows[[self.checks[row].at_random for row in rows.tolist()]]
        if len(drawn) == 0:
            trusted = rows[[self.checks[row].round == 0 for row in rows.tolist()]]
            drawn = trusted[: int(_JUDGING_SHARE * len(trusted))]
        learnt = self._learnable_rows[~self._with_copies(drawn)[self._learnable_rows]]
        drawn = drawn[np.isin(self.answers[drawn], self._known_labels[learnt])]  # no class loses its last row
        fewest, sizes = min(_FEWEST_JUDGING, room), np.bincount(pool.originals)[pool.originals]
        drawn = drawn[sizes[drawn] * fewest <= room]
        drawn = drawn[np.cumsum(sizes[drawn]) <= room]
        return np.sort(drawn) if len(drawn) >= fewest else rows[:0]

    @property
    def teaching_rows(self) -> Rows:
        """The checked rows that correct a model's training labels. What they taught would flatter it on dev."""
        if self.guesses_dev or not self.holds_out_dev:
            return self.telling_rows
        unseen = self._with_copies(self.judging_rows if len(self.judging_rows) else self.dev_rows)
        return self.telling_rows[~unseen[self.telling_rows]]

    @property
    def listed_ids(self) -> list[str]:
        return self.ids[: self.num_listed]

    @property
    def checked_ids(self) -> set[str]:
        """In the training split."""
        return {self.ids[row] for row in self._learnable_rows.tolist() if row in self.checks}

    def copies_of(self, rows: Sequence[int]) -> list[int]:
        """How many rows of the data have the text of each."""
        counts = Counter(text_key(part.content(row)) for part in _parts_of(self.whole) for row in range(len(part)))
        return [counts[text_key(self.pool.content(row))] for row in rows]

    def applied(self, probabilities: NDArray[Any] | None = None) -> Splits:
        """The splits with these labels, [row of the pool, class]. Without any, unchecked rows keep their own.

        Dev never has a guessed label. Held-out rows, corrected, are the guide that chooses the checkpoint.
        """
        return self.new_rows.applied_to(self._corrected(probabilities) if self.corrects else self.splits)

    def _corrected(self, probabilities: NDArray[Any] | None) -> Splits:
        splits = self.splits
        labels = self._known_labels if probabilities is None else probabilities.argmax(axis=1)
        is_kept = (self.answers != LEFT_OUT) & ~self._with_copies(self.judging_rows)
        rows = self._learnable_rows
        positions, held = np.flatnonzero(is_kept[rows]), self.dev_rows[is_kept[self.dev_rows]]
        train = replace(
            self._take(rows[positions], labels),
            soft_labels=None if probabilities is None else probabilities[rows[positions]],
            columns={
                name: [cells[at] if at < len(cells) else None for at in positions.tolist()]
                for name, cells in splits.train.columns.items()
            },
            revision=self._revision(splits.train),
        )
        dev_labels = labels if self.guesses_dev else self._known_labels
        dev = self._take(self.judging_rows if len(self.judging_rows) else held, dev_labels)
        has_guide = self.holds_out_dev and len(held) > 0 and not self.guesses_dev
        dev = replace(dev, source=splits.dev.source, revision=self._revision(splits.dev))
        return replace(splits, train=train, dev=dev, guide=self._take(held, labels) if has_guide else None)

    @property
    def _known_labels(self) -> Rows:
        return np.where(self.answers < 0, self.pool.labels, self.answers)

    @property
    def _learnable_rows(self) -> Rows:
        return np.r_[self.train_rows, self.num_given : len(self.pool)]

    def _with_copies(self, rows: Rows) -> NDArray[np.bool_]:
        return np.isin(self.pool.originals, self.pool.originals[rows])

    def _take(self, rows: Rows, labels: Rows) -> Examples:
        ids = [self.ids[row] for row in rows.tolist()]
        lines: Any = [self.lines[row] for row in rows.tolist()]
        files: Any = [self.files[row] for row in rows.tolist()]
        lines, files = (None if None in cells else cells for cells in (lines, files))
        return replace(self.pool.take(rows), labels=labels[rows], ids=ids, lines=lines, files=files)

    def _revision(self, examples: Examples) -> Revision:
        facts: list[Any] = [[row, self.pool.content(row), self.checks[row].answer] for row in sorted(self.checks)]
        if not self.guesses_dev:
            facts.append([self.pool.fingerprint, self.judging_rows.tolist(), self.teaching_rows.tolist()])
        if self.new_rows.examples is not None:
            facts.append(self.new_rows.examples.fingerprint)
        digest = hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]
        return Revision(len(self.checks), digest, examples.fingerprint)


def read_review(sources: Sequence[Any], splits: Splits, whole: Splits, columns: Any, *, guesses_dev: bool) -> Review:
    """`splits` may be a sample of `whole`, and checks of rows outside it are passed over.

    `columns` is the task's config, which may name those of a trusted file.
    """
    train, parts = splits.train, _parts_of(splits)
    if train.labels is None or not train.has_classes:
        raise UserError(
            f"A review needs one class for each row, and {train.source} has no classes. For label sets, numbers, "
            "choices, tags or text, add or correct the rows in that file."
        )
    texts = getattr(columns, "text_columns", TEXTS[: len(train.content(0))])
    label = getattr(columns, "label_column", "label")
    checks = [check for source in sources for check in read_checks(source, train.label_names, texts, label)]
    new_rows = find_new_rows([check for check in checks if check.is_new], whole, columns)
    if new_rows.asked:
        log.info("%s", new_rows)
    found, added = match_checks([check for check in checks if not check.is_new], _parts_of(whole))
    places = [(side, name) for side, part in enumerate(_parts_of(whole)) for name in part.ids]
    by_place = {places[row]: check for row, check in found.items()}

    entries = [(side, row) for side, part in enumerate(parts) for row in range(len(part))]
    is_held_out = whole.dev.source == whole.train.source and set(whole.train.ids).isdisjoint(whole.dev.ids)
    order = np.arange(len(entries))
    if is_held_out and not guesses_dev:  # which rows are held out depends on their labels, and the pool must not
        order = np.argsort([name for part in parts for name in part.ids])
        entries = [entries[row] for row in order.tolist()]
    num_given, pool_rows = len(entries), np.argsort(order)

    def column(name: str, blank: Any) -> list[Any]:
        cells = [getattr(part, name) for part in parts]
        return [blank if cells[side] is None else cells[side][row] for side, row in entries]

    ids, labels = column("ids", ""), np.array(column("labels", 0))
    found = {row: by_place[side, ids[row]] for row, (side, _) in enumerate(entries) if (side, ids[row]) in by_place}
    num_listed = num_given if is_held_out else len(train)
    if not guesses_dev:
        listed = {row: check for row, check in found.items() if row < num_listed}
        labels = _as_given(labels, listed)
        _check_both_sides(listed, labels, has_added=bool(added))
    added_ids = [f"trusted-{number}" for number in range(len(added))]
    pool = Examples(
        texts=column("texts", "") + [check.texts[0] for check in added],
        pairs=None if train.pairs is None else column("pairs", "") + [check.texts[1] for check in added],
        labels=np.r_[labels, [check.answer for check in added]],
        label_names=train.label_names,
        ids=[*map(str, range(num_given)), *added_ids],
        source=train.source,
        origins=column("origins", "") + [""] * len(added),
        bonds=train.bonds and column("bonds", "") + [""] * len(added),
        groups=train.groups and column("groups", "") + [""] * len(added),
    )
    return Review(
        splits=splits,
        whole=whole,
        pool=pool,
        ids=ids + added_ids,
        lines=column("lines", None) + [None] * len(added),
        files=column("files", None) + [None] * len(added),
        train_rows=pool_rows[: len(train)],
        dev_rows=pool_rows[-len(splits.dev) :],
        num_listed=num_listed,
        num_given=num_given,
        checks=found | dict(enumerate(added, num_given)),
        guesses_dev=guesses_dev,
        is_dev_latest=bool(getattr(columns, "holdout_latest", None)),
        new_rows=new_rows,
    )


def _parts_of(splits: Splits) -> list[Examples]:
    """A dev split that is the training split counts once, since twins would let the probe see each label."""
    train, dev = splits.train, splits.dev
    return [train] if dev.ids == train.ids and dev.fingerprint == train.fingerprint else [train, dev]


def _as_given(labels: Rows, checks: dict[int, Check]) -> Rows:
    """The corrector learns from mistakes, so where an answer was copied into the file, the sheet's label returns."""
    labels = labels.copy()
    for row, check in checks.items():
        if check.given is not None and check.given >= 0 and labels[row] == check.answer:
            labels[row] = check.given
    return labels


def _check_both_sides(checks: dict[int, Check], labels: Rows, *, has_added: bool) -> None:
    """Refuses checks that seem to be only the corrections, or to have missed them."""
    is_right = {row: check.answer == labels[row] for row, check in checks.items() if check.answer != LEFT_OUT}
    if len(is_right) >= _FEWEST_ONE_SIDED and not any(is_right.values()) and not has_added:
        raise UserError(
            f"All the {len(is_right):,} checked rows change their label, which would teach that every label is wrong. "
            "Add the rows that were checked and found right, or correct these in the training file and drop --reviewed."
        )
    rivals = [check for check in checks.values() if check.rival]
    if rivals and all(right for row, right in is_right.items() if not checks[row].is_from_sheet):
        raise UserError(
            f"{rivals[0].place}: the trusted rows change no label, but their column {rivals[0].rival!r} would. "
            f"Name the column that has the right labels {ANSWER}."
        )
