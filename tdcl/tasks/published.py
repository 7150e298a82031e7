"""What the tasks on published datasets share."""

import filecmp
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from tdcl.config.options import DataOptions
from tdcl.data.examples import Examples, Tests
from tdcl.data.labels import class_numbers
from tdcl.errors import UserError
from tdcl.messages import log
from tdcl.tables.hub import NotFoundError, UnreachableError
from tdcl.tables.reading import read_table
from tdcl.tables.table import Table, Wanted, as_text, leave_out
from tdcl.tasks.base import SeparableTask


def paper_settings(lr: float, *, batch_size: int = 32, max_length: int = 128, epochs: int = 10) -> dict[str, Any]:
    """Naming `eval_interval` keeps the paper's rhythm under auto too."""
    training = {"lr": lr, "batch_size": batch_size, "max_length": max_length, "epochs": epochs, "eval_interval": None}
    return training | {"curriculum_rule": "paper"}


class Source:
    """The releases in the folders given by --data. Without those, a task reads from the hub.

    `hints` are words whose presence in a path marks it as this task's, when several files fit.
    """

    def __init__(self, options: DataOptions, hints: Sequence[str]) -> None:
        self.is_local = bool(options.data)
        self.encoding = options.encoding
        self.read = partial(read_table, encoding=options.encoding)
        self.kept: dict[Path, Table] = {}  # for a task that needs one file several times
        self._hints = hints
        self._files: dict[str, list[Path]] = {}
        for folder in options.data:
            if not Path(folder).is_dir():
                raise UserError(f"--data {folder} is not a folder. Name the folder of an unpacked release.")
            walk = os.walk(folder, followlinks=True)
            self._files[folder] = sorted(Path(parent, name) for parent, _, names in walk for name in names)

    def find(self, *endings: str, where_to_get: str, avoid: str | None = None) -> Path:
        """The file whose path ends in one of `endings`, gzipped or not. Earlier folders and endings win."""
        for files in self._files.values():
            for ending in endings:
                name = ending.rpartition("/")[2]
                named = [file for file in files if file.name in (name, name + ".gz") and avoid not in file.parts]
                found = [file for file in named if file.absolute().with_name(name).match(ending)]
                if found:
                    return self._the_only(found)
        raise NotFoundError(
            f"There is no {' or '.join(endings)} under {', '.join(self._files)}. "
            f"Get it from {where_to_get} and add its folder to --data."
        )

    def _the_only(self, found: list[Path]) -> Path:
        found = [file for file in found if any(hint in str(file).lower() for hint in self._hints)] or found
        for other in found[1:]:
            if not filecmp.cmp(found[0], other, shallow=False):
                raise UserError(f"Both {found[0]} and {other} fit, and they differ. Give --data a narrower folder.")
        return found[0]

    def read_xtreme(self, path: Path) -> Table:
        """XTREME's layout: two texts and a label, CSV-quoted, with no header. Its test files have no labels."""
        return self.read(path, Wanted(["0", "1"], ["2"])).renamed(text="0", pair="1", label="2")


class CrossLingualTask(SeparableTask):
    """Trains in English, and tests in each of its `languages`."""

    hints: ClassVar[tuple[str, ...]]  # as in `Source`
    translated: ClassVar[bool] = True  # as in `Tests`
    distant_test: ClassVar[str | None] = None  # the name of an English split that is out of distribution

    def read(self, source: Source, split: str, language: str) -> Examples:
        """`split` is train, dev, test or `distant_test`."""
        raise NotImplementedError

    def read_text(self, source: Source, language: str) -> Table:
        """A language's training rows, with the columns that `classified` takes. No label is used."""
        raise NotFoundError("It has training text only in English.")

    def load_train(self, options: DataOptions, label_names: Sequence[str] = ()) -> Examples:
        return self.read(Source(options, self.hints), "train", "en")

    def load_dev(self, options: DataOptions, label_names: Sequence[str] = ()) -> Examples:
        return self.read(Source(options, self.hints), "dev", "en")

    def load_tests(self, options: DataOptions, label_names: Sequence[str] = ()) -> Tests:
        source = Source(options, self.hints)
        languages, reason = self._in_each_language(source, "test")
        if missing := ", ".join(code for code in self.languages if code not in languages):
            log.warning("Going on without the test languages %s, and so with no zero-shot mean. %s", missing, reason)
        return Tests(
            languages=languages,
            dev_languages=self._in_each_language(source, "dev")[0],
            out_of_distribution=self._distant(source, self.distant_test) if self.distant_test else {},
            translated=self.translated,
        )

    def load_unlabelled(self, options: DataOptions) -> Iterator[tuple[str, Examples]]:
        others, missing = [code for code in self.languages if code != "en"], {}
        for language in others:
            try:
                table = self.read_text(Source(options, self.hints), language)
            except NotFoundError as error:
                missing[language] = error
                continue
            is_empty = [not all(map(str.strip, map(as_text, texts))) for texts in zip(*_inputs(table), strict=True)]
            yield language, classified(leave_out(table.without("label"), is_empty, "with an empty text"), ())
        reason = next(iter(missing.values()), None)
        if len(missing) == len(others):
            raise UserError(
                f"--task {self.name} has no unlabelled rows of its own. {reason} --unlabelled also takes files."
            )
        if missing:
            log.warning("Going on without unlabelled rows in %s. %s", ", ".join(missing), reason)

    def _in_each_language(self, source: Source, split: str) -> tuple[dict[str, Examples], NotFoundError | None]:
        """Those that are found, and why the first of the others is not."""
        found, reason = {}, None
        for language in self.languages:
            try:
                found[language] = self.read(source, split, language)
            except NotFoundError as error:
                reason = reason or error
        return found, reason

    def _distant(self, source: Source, name: str) -> dict[str, Examples]:
        """It is part of no mean, so no other figure changes if it cannot be had."""
        try:
            return {name: self.read(source, name, "en")}
        except (NotFoundError, UnreachableError) as error:
            level = logging.WARNING if isinstance(error, UnreachableError) else logging.INFO
            log.log(level, "Going on without the test set %s. %s", name, error)
            return {}


def _inputs(table: Table) -> list[list[Any]]:
    return [table.columns[name] for name in ("text", "pair") if name in table.columns]


def classified(table: Table, names: Sequence[str], aliases: Mapping[str, str] = {}) -> Examples:
    """From the columns `text` and, optionally, `pair`, `label` and `id`. `aliases` are other words for the `names`."""
    labels = None
    if table.is_filled("label"):
        named = [aliases.get(label.strip().lower(), label) for label in table.texts("label")]
        labels = class_numbers(table.with_columns(label=named), "label", names)
    return Examples(
        texts=table.texts("text"),
        pairs=table.texts("pair") if "pair" in table.columns else None,
        labels=labels,
        label_names=names,
        ids=table.texts("id") if "id" in table.columns else (),
        source=table.source,
        lines=table.lines,
    )


def numbered(table: Table) -> Table:
    """Fixes the ids, as row numbers, before any row is left out."""
    return table.with_columns(id=list(range(len(table))))
