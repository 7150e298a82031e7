"""A user's own files, tables or hub dataset."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tdcl.config.fields import option
from tdcl.config.options import DataOptions
from tdcl.data.examples import Examples, Splits, Tests
from tdcl.errors import UserError, listing
from tdcl.messages import log
from tdcl.objectives import Objective
from tdcl.tables.hub import open_dataset
from tdcl.tasks.base import MULTILINGUAL_MINILM, SeparableTask, register_task
from tdcl.tasks.from_table import Columns, ExampleReader
from tdcl.tasks.holding_out import hold_out
from tdcl.tasks.newest_rows import hold_out_latest
from tdcl.tasks.whole_clusters import check_apart, check_bonds

Sources = tuple[Any, ...] | None  # several are joined; once checked, a single one stands by itself


@register_task("custom")
class Custom(SeparableTask):
    """Your own data, for any --objective."""

    defaults = {"model": "sentence-transformers/all-MiniLM-L6-v2", "lr": 1e-4, "ranking": "per-class"}
    guesses = ("lr",)
    multilingual_model = MULTILINGUAL_MINILM

    objective: Objective | None = None  # as the flags or a trained model state it
    numbers: Sequence[str] = ()  # further columns of the training table
    add_classes: Callable[[Sequence[str]], Sequence[str]] | None = None  # to the training table's, from sheets

    @dataclass(frozen=True, kw_only=True)
    class Config(Columns):
        # From Python, each of these three may also be a Dataset or a DataFrame.
        train_file: Sources = option(None, "rows to learn: CSV, JSON, .xlsx...", metavar="FILE", affects_result=False)
        dev_file: Sources = option(None, "chooses the checkpoint; else held out", metavar="FILE", affects_result=False)
        test_file: tuple[Any, ...] = option((), "measures the final model", metavar="FILE", affects_result=False)
        dataset: str | None = option(None, "a hub dataset or its folder", metavar="HUB_ID", affects_result=False)
        dataset_config: str | None = option(None, "its configuration", metavar="NAME", affects_result=False)
        dev_share: float = option(0.1, "share of the training rows to hold out", above=0, below=1)

        def __post_init__(self) -> None:
            super().__post_init__()
            for name in ("train_file", "dev_file"):
                sources = getattr(self, name)
                if isinstance(sources, tuple) and len(sources) < 2:
                    object.__setattr__(self, name, next(iter(sources), None))
            if self.date_order != "auto" and not self.holdout_latest:
                raise UserError("--date-order is for the dates of --holdout-latest. Name their column, or drop it.")

    def load(self, options: DataOptions, label_names: Sequence[str] = ()) -> Splits:
        if self.config.holdout_latest and not self.holds_out_dev:
            raise UserError("--holdout-latest and --dev-file both say which rows are dev. Drop one.")
        reader = self._reader(options, label_names)
        train, unlabelled = reader.read_training(self.train_source(), self.numbers)
        if unlabelled and options.unlabelled is None:
            log.info(
                "%s: the %d rows with a blank label are learnt only where a sheet answers them, or with --unlabelled",
                train.source,
                len(unlabelled),
            )
        if self.add_classes:
            train = replace(train, label_names=self.add_classes(train.label_names))
            reader = self._reader(options, train.label_names)
        check_bonds(train)
        if self.config.holdout_latest:
            train, dev = hold_out_latest(train, self.config.dev_share)
        elif self.holds_out_dev:
            train, dev = hold_out(train, self.config.dev_share, options, "No --dev-file")
        else:
            dev = reader.read(self._dev_source(), "the dev table")
            check_apart(train, dev)
        return Splits(train=train, dev=dev, test=self._read_tests(reader), unlabelled=unlabelled)

    def load_train(self, options: DataOptions, label_names: Sequence[str] = ()) -> Examples:
        return self.load(options, label_names).train

    def load_dev(self, options: DataOptions, label_names: Sequence[str] = ()) -> Examples:
        if self.holds_out_dev:
            return self.load(options, label_names).dev
        return self._reader(options, label_names).read(self._dev_source(), "the dev table")

    def load_tests(self, options: DataOptions, label_names: Sequence[str] = ()) -> Tests:
        return Tests(test=self._read_tests(self._reader(options, label_names)))

    def load_unlabelled(self, options: DataOptions) -> Iterator[tuple[str, Examples]]:
        are_sets = self.objective is not None and self.objective.takes_several_columns
        raise UserError(
            "With no file, --unlabelled takes the training rows whose label is blank, and there are none. "
            + "Among label sets, a blank is the empty set, unless other rows write that as [] or as zeros. " * are_sets
            + "Name the files of unlabelled text after the flag."
        )

    @property
    def holds_out_dev(self) -> bool:
        return self._dev_source() is None

    def _reader(self, options: DataOptions, label_names: Sequence[str] = ()) -> ExampleReader:
        if options.data:
            raise UserError("--data is for the built-in tasks. Name your own files with --train-file.")
        has_pool = options.unlabelled is not None or bool(options.reviewed)
        return ExampleReader(self.config, options.encoding, self.objective, label_names, has_pool=has_pool)

    @cached_property
    def _dataset(self) -> Mapping[str, Any]:
        return {} if self.config.dataset is None else open_dataset(self.config.dataset, self.config.dataset_config)

    def train_source(self) -> Any:
        config = self.config
        if (config.train_file is None) == (config.dataset is None):
            raise UserError("--task custom needs either --train-file FILE or --dataset HUB_ID. Give one of them.")
        if config.dataset is None:
            return config.train_file
        if "train" not in self._dataset:
            raise UserError(
                f"{config.dataset} has no split 'train', only {listing(self._dataset)}. Save one as --train-file."
            )
        return self._dataset["train"]

    def _dev_source(self) -> Any:
        if self.config.dev_file is not None or self.config.shapes_dev:
            return self.config.dev_file
        return next((split for name, split in self._dataset.items() if name.startswith(("val", "dev"))), None)

    def _read_tests(self, reader: ExampleReader) -> dict[str, Examples]:
        sources = name_tests(self.config.test_file)
        sources = sources or {name: split for name, split in self._dataset.items() if name.startswith("test")}
        return {name: reader.read(source, f"the {name} table", need_labels=False) for name, source in sources.items()}


def name_tests(sources: tuple[Any, ...]) -> dict[str, Any]:
    """One test set is called "test". Several take their files' names, if those tell them apart."""
    names = [Path(source).name.partition(".")[0] if isinstance(source, str) else "" for source in sources]
    if len(sources) == 1:
        names = ["test"]
    elif not all(names) or len({*names, "train", "dev"}) < len(names) + 2:
        names = [f"test-{number + 1}" for number in range(len(sources))]
    return dict(zip(names, sources, strict=True))
