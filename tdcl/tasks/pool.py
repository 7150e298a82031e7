"""Gathers the pool of --unlabelled: a sample of the text on offer, less whatever would flatter a score."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.config.options import DataOptions
from tdcl.data.examples import Examples, Splits
from tdcl.data.origins import UniqueIds
from tdcl.data.words import splitting_of
from tdcl.errors import UserError
from tdcl.messages import log
from tdcl.objectives import Objective
from tdcl.progress import showing_progress
from tdcl.tables.chunks import parts_of
from tdcl.tables.joining import short_names
from tdcl.tables.table import RowNumber
from tdcl.tasks.base import Task
from tdcl.tasks.pool_files import PoolFile
from tdcl.tasks.pool_sample import Draws, EvenSample, KeySet, draws_of
from tdcl.tasks.table_inputs import GIVEN_ID

_INPUTS = ("texts", "pairs", "choices", "parts")
_DEFAULT_SIZE = 20_000
_MOST_SHARED = 0.1  # of two splits' ids, beyond which each counts its own rows
_MOST_NAMED = 3


@dataclass(frozen=True)
class _Offer:
    """Rows of one file or language, which `name` stands for in their ids, and as their group if they have none."""

    name: str
    rows: Examples
    turn: tuple[int, int] | None = None  # for one of several translations: which, and of how many


def read_pool(task: Task, objective: Objective, options: DataOptions, whole: Splits, train: Examples) -> Examples:
    """`train` has those rows of `whole` that are learnt. `whole.unlabelled` joins the files, if there are any."""
    if objective.can_offer("text"):
        raise UserError("A language model writes its answers, so it has no labels to guess. Drop --unlabelled.")
    if objective.reads_conll and train.parts:  # texts are cut into words as the training rows were
        objective = objective.with_fitted({"splitting": splitting_of(train.parts)})
    size = options.max_unlabelled or _DEFAULT_SIZE
    sieve, sample, sources = _Sieve(whole, train), EvenSample(size, options.data_seed), dict[str, None]()
    with showing_progress("Reading the unlabelled rows", 0, None) as show:
        for offer in _offers(task, objective, options, whole, sieve):
            rows = offer.rows
            columns = {name: cells for name in _INPUTS if (cells := getattr(rows, name)) is not None} | {
                "ids": rows.ids,
                "names": [offer.name] * len(rows),
                "groups": rows.groups or [offer.name] * len(rows),
                "bonds": rows.bonds or [""] * len(rows),
                "files": rows.files or [rows.source] * len(rows),
                "lines": rows.lines or list(map(RowNumber, range(len(rows)))),
            }
            sample.add(columns, _draws(offer, sieve.learnt_ids, options.data_seed), np.flatnonzero(sieve.passes(offer)))
            sources[rows.source] = None
            show(sieve.num_offered, "")
    first, *others = sources
    source = " + ".join(sources if len(sources) <= _MOST_NAMED else [first, f"{len(others):,} more"])
    found: dict[str, Any] = sample.columns()
    if not found:
        raise UserError(f"{source} has nothing for --unlabelled.{sieve.account} Give it other text, or drop the flag.")
    found["ids"] = _own_ids(found.pop("names"), found["ids"], whole)
    found["bonds"] = found["bonds"] if any(found["bonds"]) else None
    pool = Examples(**found, label_names=train.label_names, source=source)
    objective.check(pool)
    log.info("%s", _described(pool, sieve))
    return pool


def _offers(task: Task, objective: Objective, options: DataOptions, whole: Splits, sieve: "_Sieve") -> Iterator[_Offer]:
    own, sources = whole.unlabelled, [parts_of(source) for source in options.unlabelled or ()]
    if not (own or sources):
        for number, (language, rows) in enumerate(task.load_unlabelled(options)):
            is_translated = whole.translated and whole.languages
            yield _Offer(language, rows, (number, max(1, len(task.languages) - 1)) if is_translated else None)
        return

    def title(part: Any, number: int) -> str:
        return str(part) if isinstance(part, str | Path) else f"unlabelled table {number}"

    own_files = (own.files or [own.source] * len(own)) if own else []
    titles = [title(part, number) for number, parts in enumerate(sources, 1) for part in parts]
    names = _short_names([*dict.fromkeys(own_files), *titles])
    if own:
        for file, places in groupby(range(len(own)), own_files.__getitem__):
            yield _Offer(names[file], own.take(list(places)))
    for number, parts in enumerate(sources, 1):
        has_text = False
        for part in parts:
            reader = PoolFile(part, title(part, number), task.config, whole.train, objective, options.encoding)
            for rows in reader.chunks():
                has_text = True
                yield _Offer(names[title(part, number)], rows)
            sieve.count_blanks(reader.num_blank)
        if not has_text:
            raise UserError(f"{title(parts[0], number)} has no text to use. Check that it is the right file.")


def _short_names(sources: Sequence[str]) -> dict[str, str]:
    files = [source for source in dict.fromkeys(sources) if Path(source).is_file()]
    return {source: source.removeprefix("the ").replace(" ", "-") for source in sources} | short_names(files)


def _draws(offer: _Offer, learnt_ids: set[str], seed: int) -> Draws:
    """By text, so that the order of a file does not matter. Translations each begin with their own share of the ids."""
    rows = offer.rows
    if offer.turn is None:
        return draws_of(rows.texts if rows.pairs is None and rows.choices is None else rows.display_texts(), seed)
    is_learnt = np.fromiter(map(learnt_ids.__contains__, rows.ids), bool)
    (turn, num_turns), places = offer.turn, np.argsort(np.lexsort((draws_of(rows.ids, seed), is_learnt)))
    return ((places - turn) % num_turns * len(rows) + places).astype(np.uint64)


class _Sieve:
    """Keeps rows out of the pool, and counts why."""

    def __init__(self, whole: Splits, train: Examples) -> None:
        judging = [whole.dev, *whole.tests.values(), *whole.dev_languages.values()]
        self._judging, self._learnt = KeySet(split.wordings for split in judging), KeySet([train.wordings])
        self._seen = KeySet()
        self._bonds = {bond for split in judging for bond in split.bonds or ()} - {""}
        self._origins = _origins_of(judging, whole)
        self.learnt_ids = set(train.ids) if len(train) < len(whole.train) else set()
        self.has_translations = False  # of the training rows
        self.num_offered = 0
        self.kept_out: Counter[str] = Counter()

    def passes(self, offer: _Offer) -> NDArray[np.bool_]:
        rows, wordings = offer.rows, offer.rows.wordings
        reasons = {
            "copies of dev or test texts": self._judging.has(wordings),
            "rows with the id of a dev or test row": _among(rows.columns.get(GIVEN_ID) or rows.origins, self._origins),
            "rows with the --holdout-by value of a dev or test row": _among(rows.bonds, self._bonds),
            "translations of training rows": _among(offer.turn and rows.ids, self.learnt_ids),
            "copies of training rows": self._learnt.has(wordings),
            "repeats": self._seen.has(wordings),
        }
        passes = np.ones(len(rows), bool)
        for reason, holds in reasons.items():
            self.kept_out[reason] += int(np.sum(passes & holds))
            passes &= ~holds
        distinct, firsts = np.unique(wordings[passes], return_index=True)
        self.kept_out["repeats"] += int(passes.sum()) - len(distinct)
        self._seen.add(distinct)
        self.num_offered += len(rows)
        self.has_translations |= bool(offer.turn) and not self.learnt_ids
        return np.isin(np.arange(len(rows)), np.flatnonzero(passes)[firsts])

    def count_blanks(self, count: int) -> None:
        self.num_offered += count
        self.kept_out["blank rows"] += count

    @property
    def account(self) -> str:
        counts = [f"{reason}: {count:,}" for reason, count in self.kept_out.items() if count]
        return f" Kept out are {'; '.join(counts)}." if counts else ""


def _among(cells: Sequence[str] | None, known: set[str]) -> NDArray[np.bool_]:
    return np.fromiter(map(known.__contains__, cells), bool) if cells and known else np.zeros(1, bool)


def _origins_of(judging: Sequence[Examples], whole: Splits) -> set[str]:
    """A split that has the training rows' ids too only counts its rows, so its ids name no example."""

    def of(split: Examples) -> set[str]:
        is_translated = whole.translated and whole.languages
        return set(split.columns.get(GIVEN_ID) or split.origins or (split.ids if is_translated else ())) - {""}

    learnt = of(whole.train)
    telling = (ids for ids in map(of, judging) if len(ids & learnt) < _MOST_SHARED * min(len(ids), len(learnt)))
    return set().union(*telling)


def _own_ids(names: Sequence[str], ids: Sequence[str], whole: Splits) -> list[str]:
    own, taken = list(map("{}:{}".format, names, ids)), {*whole.train.ids, *whole.dev.ids}
    if len(set(own) - taken) == len(own):
        return own
    unique = UniqueIds()
    for name in taken:
        unique(name)
    return list(map(unique, own))


def _described(pool: Examples, sieve: _Sieve) -> str:
    num_groups, num_usable = len(set(pool.groups or ())), sieve.num_offered - sieve.kept_out.total()
    return (
        f"Using {len(pool):,} of {sieve.num_offered:,} unlabelled rows"
        + (f", in {num_groups:,} groups." if num_groups > 1 else ".")
        + sieve.account
        + f" --max-unlabelled takes more, up to {num_usable:,}." * (len(pool) < num_usable)
        + " They are translations of the training rows, since all of those are learnt; with --max-train-examples, "
        "only other rows' translations are used." * sieve.has_translations
    )
