"""The values that a task hands on: the examples of one split, and all the splits together."""

import hashlib
import json
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.labels import label_key
from tdcl.data.origins import duplicate_ids, repeats_in
from tdcl.data.soft_labels import SoftLabels
from tdcl.errors import UserError, first_line
from tdcl.sampling import Rows
from tdcl.tables.bad_rows import refuse_bad_rows
from tdcl.tables.table import place_of

_LONGEST_LABEL_SHOWN = 300
_GIVEN = ("texts", "pairs", "choices", "parts", "labels", "targets", "ids", "groups", "bonds")
PER_EXAMPLE = (*_GIVEN, "guessed", "lines", "files", "origins")
_CHAIN_SHARE, _LONGEST_CHAIN = 0.05, 2500  # half of the usual dev set


@dataclass(frozen=True)
class Revision:
    """Marks a split that --reviewed lies over. It keeps the fingerprint that it had, so that its scores stay valid."""

    num_checks: int
    digest: str
    fingerprint: str | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Examples:
    """One split: single texts, text pairs, or texts with choices.

    `labels` are positions in `label_names`, or in each example's choices. A split may have none.
    `targets` holds what any other objective learns, with an entry for each example. Where the model reads a list,
    of words or of messages, `parts` has those lists, and `texts` spells them out for people.
    `ids` default to row numbers. `source`, `lines` and, if there were several, `files` say where they came from.
    Rows with the same entry in `origins`, unless it is blank, are versions of one example, such as its translations.
    Rows with the same entry in `bonds`, unless it is blank, belong together, as one customer's do.
    `groups` names each row's language, genre or channel, say; a blank is a group too.
    `columns` has the further ones that flags name. The last three are set by a review or a model, and not by a task:
    `soft_labels` are learnt in place of the labels, and `guessed` marks the rows that only a model has labelled.
    """

    texts: Sequence[str]
    pairs: Sequence[str] | None = None
    choices: Sequence[Sequence[str]] | None = None
    parts: Sequence[Any] | None = None
    labels: Any = None
    targets: Any = None
    label_names: Sequence[str] = ()
    ids: Sequence[str] = ()
    source: str = "the task's data"
    lines: Sequence[int] | None = None
    files: Sequence[str] | None = None
    origins: Sequence[str] | None = None
    bonds: Sequence[str] | None = None
    groups: Sequence[str] | None = None
    columns: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    soft_labels: Any = None  # `SoftLabels`, which may be given as [example, class]
    guessed: Any = None
    revision: Revision | None = None

    def __post_init__(self) -> None:
        if len(self.texts) == 0:
            raise UserError(f"{self.source} has no examples. Check that it is the right file and is not empty.")
        object.__setattr__(self, "ids", list(map(str, self.ids if len(self.ids) else range(len(self)))))
        for name in _GIVEN:
            column = getattr(self, name)
            if column is not None and len(column) != len(self):
                raise UserError(f"{self.source} has {len(self)} texts but {len(column)} {name}. Give one for each.")
        if self.labels is not None:
            object.__setattr__(self, "labels", self._label_numbers())
            bounds = len(self.label_names) if self.choices is None else np.fromiter(map(len, self.choices), np.int64)
            for row in np.flatnonzero((self.labels < 0) | (self.labels >= bounds))[:1]:
                raise UserError(f"{self.place(row)}: label {self.labels[row]} is out of range. Number labels from 0.")
        if not isinstance(self.soft_labels, SoftLabels | None):
            object.__setattr__(self, "soft_labels", SoftLabels.whole(np.asarray(self.soft_labels)))
        if self.guessed is not None:
            object.__setattr__(self, "guessed", np.asarray(self.guessed, bool))
        check_unique_ids(self.ids, self.place)

    def _label_numbers(self) -> Rows:
        remedy = "Give each example's position in label_names, or in its choices."
        try:
            values = np.asarray(self.labels, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise UserError(f"The labels of {self.source} are not numbers ({first_line(error)}). {remedy}") from error
        if values.ndim != 1:
            raise UserError(f"{self.source} has several labels for each example. {remedy}")
        for row in np.flatnonzero(~np.isfinite(values) | (values != values.round()))[:1]:
            raise UserError(f"{self.place(row)}: label {values[row]} is not a whole number. {remedy}")
        return values.astype(np.int64)

    def __len__(self) -> int:
        return len(self.texts)

    def place(self, row: int) -> str:
        return place_of(row, self.source, self.lines, self.files)

    @property
    def whereabouts(self) -> dict[str, Sequence[Any]]:
        """The columns by which a person finds the rows."""
        return {name: cells for name, cells in (("file", self.files), ("line", self.lines)) if cells is not None}

    @property
    def is_labelled(self) -> bool:
        return self.labels is not None or self.targets is not None

    def without_labels(self) -> "Examples":
        return replace(self, labels=None, targets=None, soft_labels=None)

    @cached_property
    def without_guesses(self) -> "Examples":
        """The rows whose labels were given, with just those labels."""
        if self.guessed is None:
            return self
        return replace(self.take(np.flatnonzero(~self.guessed)), soft_labels=None, guessed=None)

    @property
    def has_classes(self) -> bool:
        """Whether each example has one label that means the same in all, which anything done per class needs."""
        return len(self.label_names) > 0 and self.targets is None

    @property
    def strata(self) -> Rows:
        """The labels, or zeros where there are none: what a sample should keep in proportion."""
        return np.zeros(len(self), np.int64) if self.labels is None else self.labels

    @cached_property
    def originals(self) -> Rows:
        """For each row, the first of its copies, its versions and the rows bound to it. No split may part those.

        A text that every customer writes would chain them all together, so beside bonds, chains have a limit.
        """
        leaders, sizes = list(range(len(self))), [1] * len(self)
        longest = len(self) if self.bonds is None else min(_CHAIN_SHARE * len(self), _LONGEST_CHAIN)

        def leader(row: int) -> int:
            while leaders[row] != row:
                leaders[row] = leaders[leaders[row]]
                row = leaders[row]
            return row

        for keys, most in ((self.bonds, len(self)), (self.origins, longest), (self.wordings.tolist(), longest)):
            for pair in repeats_in(keys or ()).items():
                earlier, later = sorted(map(leader, pair))
                if earlier != later and sizes[earlier] + sizes[later] <= most:
                    leaders[later], sizes[earlier] = earlier, sizes[earlier] + sizes[later]
        return np.fromiter(map(leader, range(len(self))), np.int64)

    def are_in(self, others: "Examples") -> NDArray[np.bool_]:
        """Whether each row has a copy there."""
        return np.isin(self.wordings, others.wordings)

    @cached_property
    def wordings(self) -> Rows:
        """Equal for copies of one text. Case, spacing and a closing mark do not count."""

        def plain(text: str) -> str:
            return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".!?。 ") or text

        return np.fromiter((hash(tuple(map(plain, self.content(row)))) for row in range(len(self))), np.int64)

    def class_probabilities(self) -> NDArray[np.float32]:
        """The labels as [example, class]."""
        if self.soft_labels is not None:
            return self.soft_labels.dense()
        return (self.labels[:, None] == np.arange(self.num_outputs)).astype(np.float32)

    def label_texts(self) -> NDArray[Any]:
        """Each example's label as a person would write it, or an empty text."""
        if self.targets is not None:
            separator = ", " if self.parts is None else " "
            return np.array([_spelt(target, separator) for target in self.targets], dtype=object)
        return np.array([*self.output_names, ""], dtype=object)[
            np.full(len(self), -1) if self.labels is None else self.labels
        ]

    @cached_property
    def num_outputs(self) -> int:
        """The width of a row of logits."""
        return len(self.label_names) if self.choices is None else max(map(len, self.choices))

    @property
    def output_names(self) -> list[str]:
        """What to call each logit: the classes, or the positions of the choices."""
        return list(self.label_names) or [str(position) for position in range(self.num_outputs)]

    def content(self, row: int) -> tuple[str, ...]:
        """All the text of one example."""
        pair = () if self.pairs is None else (self.pairs[row],)
        return (self.texts[row], *pair, *(() if self.choices is None else self.choices[row]))

    def display_texts(self) -> list[str]:
        return [" | ".join(self.content(row)) for row in range(len(self))]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of (id, text, label) in id order, so the order of the rows does not matter."""
        if self.revision and self.revision.fingerprint:
            return self.revision.fingerprint
        keys = [label_key(name) for name in self.output_names]
        labels = [""] * len(self) if self.labels is None else [keys[label] for label in self.labels.tolist()]
        if self.targets is not None:
            labels = [repr(np.asarray(target).tolist()) for target in self.targets]
        digest = hashlib.sha256()
        for row in sorted(range(len(self)), key=self.ids.__getitem__):
            parts = (self.ids[row], *self.content(row), labels[row])
            if self.parts is not None:
                parts += (json.dumps(self.parts[row], sort_keys=True, default=str),)
            digest.update("".join([f"{len(part)}:{part}" for part in parts]).encode() + b"\n")
        return digest.hexdigest()[:32]

    def take(self, rows: Rows | Sequence[int]) -> "Examples":
        positions = np.asarray(rows).tolist()
        columns = {name: getattr(self, name) for name in PER_EXAMPLE}
        picked: dict[str, Any] = {
            name: [column[row] for row in positions] for name, column in columns.items() if column is not None
        }
        picked["columns"] = {name: [column[row] for row in positions] for name, column in self.columns.items()}
        picked["soft_labels"] = self.soft_labels and self.soft_labels.take(np.array(positions, np.int64))
        return replace(self, **picked, revision=self.revision and replace(self.revision, fingerprint=None))

    def lottery(self, seed: int, purpose: str) -> Rows:
        """The rows in a seeded order that depends only on their ids, so that translations agree on it."""
        salt = f"{seed}/{purpose}/"
        draws = b"".join(hashlib.blake2b((salt + name).encode(), digest_size=8).digest() for name in self.ids)
        return np.argsort(np.frombuffer(draws, "<u8"), kind="stable")

    def sample(self, size: int | None, seed: int) -> "Examples":
        return self if size is None or size >= len(self) else self.take(np.sort(self.lottery(seed, "sample")[:size]))


def _spelt(target: Any, separator: str) -> str:
    text = separator.join(map(str, target)) if isinstance(target, list | tuple | np.ndarray) else str(target)
    return text[:_LONGEST_LABEL_SHOWN] if text.strip() else "(none)"


def check_unique_ids(ids: Sequence[str], place: Callable[[int], str]) -> None:
    """`place` maps a row to its location."""
    if len(set(ids)) < len(ids):
        refuse_bad_rows(duplicate_ids(ids, repeats_in((name,) for name in ids), place), place)


@dataclass(frozen=True, kw_only=True)
class Tests:
    """What a trained model is tested on.

    `languages` holds the test set of each language; their mean is the zero-shot figure. `test` holds any
    other test sets, and `out_of_distribution` those that are reported apart. `dev_languages` is used
    only by --track-languages. `translated` says that equal ids in `languages` are translations of one example.
    """

    test: dict[str, Examples] = field(default_factory=dict)
    languages: dict[str, Examples] = field(default_factory=dict)
    out_of_distribution: dict[str, Examples] = field(default_factory=dict)
    dev_languages: dict[str, Examples] = field(default_factory=dict)
    translated: bool = True

    @property
    def tests(self) -> dict[str, Examples]:
        return self.languages | self.test | self.out_of_distribution

    def kind_of(self, split: str) -> str:
        if split in self.languages:
            return "language"
        return "out-of-distribution" if split in self.out_of_distribution else "test"


@dataclass(frozen=True, kw_only=True)
class Splits(Tests):
    """A task's data. A `guide` chooses the checkpoint in dev's place. Its labels are guesses, so it gets no figure.

    `unlabelled` is the pool that a model may label. It has the classes of `train`, but no labels.
    """

    train: Examples
    dev: Examples
    guide: Examples | None = None
    unlabelled: Examples | None = None

    def sample(self, train_size: int | None, eval_size: int | None, seed: int) -> "Splits":
        groups: dict[str, Any] = {
            group: {name: split.sample(eval_size, seed) for name, split in getattr(self, group).items()}
            for group in ("test", "languages", "out_of_distribution", "dev_languages")
        }
        return replace(self, train=self.train.sample(train_size, seed), dev=self.dev.sample(eval_size, seed), **groups)
