"""A user's own files, tables or hub dataset."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tdcl.data.columns import Columns, ExampleReader
from tdcl.data.examples import Examples, Splits
from tdcl.data.hub import load_from_hub
from tdcl.errors import UserError, listing
from tdcl.options import option
from tdcl.settings import DataOptions
from tdcl.tasks.base import Task, register_task

log = logging.getLogger(__name__)

_MAX_HELD_OUT = 5000  # enough to choose a checkpoint; more would only slow each evaluation


@register_task("custom")
class Custom(Task):
    """Your own data: single texts, text pairs or multiple choice."""

    defaults = {"model": "sentence-transformers/all-MiniLM-L6-v2", "lr": 1e-4, "ranking": "per-class"}

    @dataclass(frozen=True, kw_only=True)
    class Config(Columns):
        # From Python, each of these three may also be a Dataset or a DataFrame.
        train_file: Any = option(None, "CSV, TSV, JSON, Parquet or .xlsx", metavar="FILE", affects_result=False)
        dev_file: Any = option(None, "chooses the checkpoint; else held out", metavar="FILE", affects_result=False)
        test_file: tuple[Any, ...] = option((), "scored once, at the end", metavar="FILE", affects_result=False)
        dataset: str | None = option(None, "a hub dataset, in place of files", metavar="HUB_ID", affects_result=False)
        dataset_config: str | None = option(None, "its configuration", metavar="NAME", affects_result=False)
        dev_share: float = option(0.1, "share of the training rows to hold out", above=0, below=1)

    def load(self, options: DataOptions) -> Splits:
        if options.data:
            raise UserError("--data is for the built-in tasks. Name your own files with --train-file.")
        train_source, dev_source, test_sources = self._sources()
        reader = ExampleReader(self.config, options.encoding)
        train = reader.read(train_source, "the training table")
        if dev_source is None:
            train, dev = _hold_out(train, self.config.dev_share, options.data_seed)
        else:
            dev = reader.read(dev_source, "the dev table")
        tests = {
            name: reader.read(source, f"the {name} table", need_labels=False) for name, source in test_sources.items()
        }
        return Splits(train=train, dev=dev, test=tests)

    def _sources(self) -> tuple[Any, Any, dict[str, Any]]:
        config = self.config
        if (config.train_file is None) == (config.dataset is None):
            raise UserError("--task custom needs either --train-file FILE or --dataset HUB_ID. Give one of them.")
        tests = name_tests(config.test_file)
        if config.dataset is None:
            return config.train_file, config.dev_file, tests
        hub = load_from_hub(config.dataset, config.dataset_config, None, "Check --dataset and --dataset-config.")
        if "train" not in hub:
            raise UserError(f"{config.dataset} has no split 'train', only {listing(hub)}. Save one as --train-file.")
        dev = config.dev_file
        if dev is None:
            dev = next((hub[name] for name in hub if name.startswith(("val", "dev"))), None)
        return hub["train"], dev, tests or {name: hub[name] for name in hub if name.startswith("test")}


def name_tests(sources: tuple[Any, ...]) -> dict[str, Any]:
    """One test set is called "test". Several take their files' names, if those tell them apart."""
    names = [Path(source).name.partition(".")[0] if isinstance(source, str) else "" for source in sources]
    if len(sources) == 1:
        names = ["test"]
    elif not all(names) or len({*names, "train", "dev"}) < len(names) + 2:
        names = [f"test-{number + 1}" for number in range(len(sources))]
    return dict(zip(names, sources, strict=True))


def _hold_out(examples: Examples, share: float, seed: int) -> tuple[Examples, Examples]:
    """Splits off the same share of each class. Every class keeps a training example."""
    share = min(share, _MAX_HELD_OUT / len(examples))
    order = examples.lottery(seed, "dev")
    order = order[np.argsort(examples.labels[order], kind="stable")]
    sizes = np.bincount(examples.labels)
    place_in_class = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    quotas = np.minimum(np.diff(np.round(np.cumsum(sizes) * share), prepend=0), sizes - 1)
    held = place_in_class < np.repeat(quotas, sizes)
    if not held.any():
        raise UserError(f"{examples.source} is too small to hold out a dev set. Add examples, or give --dev-file.")
    log.info("No dev file: held out %d of %d training rows, stratified by label", held.sum(), len(examples))
    return examples.take(np.sort(order[~held])), examples.take(np.sort(order[held]))
