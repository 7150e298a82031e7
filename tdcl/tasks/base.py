"""What a task is."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from tdcl.config.options import DataOptions
from tdcl.config.registry import Component, Registry
from tdcl.data.examples import Examples, Splits, Tests
from tdcl.errors import UserError
from tdcl.overwriting import check_input

MULTILINGUAL_MINILM = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


class Task(Component):
    """A source of examples. `defaults` overrides the defaults of any options, such as `{"lr": 1e-5}`."""

    defaults: ClassVar[Mapping[str, Any]] = {}
    guesses: ClassVar[tuple[str, ...]] = ()  # those of the defaults that auto may improve on
    multilingual_model: ClassVar[str | None] = None  # for text whose words the default model does not know
    languages: ClassVar[Collection[str]] = ()  # a mean over fewer than these is not called zero-shot
    synthetic: ClassVar[bool] = False  # generated data is called so wherever its results appear

    def load(self, options: DataOptions) -> Splits:
        """Reads every split, whole. Samples are taken afterwards."""
        raise NotImplementedError

    def load_unlabelled(self, options: DataOptions) -> Iterator[tuple[str, Examples]]:
        """For a bare --unlabelled, where `load` gives no such rows: the training text of each other language."""
        raise UserError(f"--task {self.name} has no unlabelled rows of its own. Name their files after --unlabelled.")


class SeparableTask(Task):
    """A task whose splits can be read apart, so that evaluating needs no training file.

    `label_names` are the model's, for a task that would otherwise learn them from its training split.
    """

    def load_train(self, options: DataOptions, label_names: Sequence[str] = ()) -> Examples:
        raise NotImplementedError

    def load_dev(self, options: DataOptions, label_names: Sequence[str] = ()) -> Examples:
        raise NotImplementedError

    def load_tests(self, options: DataOptions, label_names: Sequence[str] = ()) -> Tests:
        raise NotImplementedError

    def load(self, options: DataOptions) -> Splits:
        return Splits(train=self.load_train(options), dev=self.load_dev(options), **vars(self.load_tests(options)))


def sampled(splits: Splits, options: DataOptions) -> Splits:
    splits = replace(splits, unlabelled=None)  # `read_pool` chooses among those
    if options.skip_tests:
        splits = replace(splits, test={}, languages={}, out_of_distribution={})
    return splits.sample(options.max_train_examples, options.max_eval_examples, options.data_seed)


def load_whole(task: Task, options: DataOptions) -> Splits:
    splits = task.load(options)
    for name, split in (("training", splits.train), ("dev", splits.dev)):
        if not split.is_labelled:
            raise UserError(f"{split.source} has no labels, but the {name} split needs them. Use a labelled file.")
    for split in (splits.dev, *splits.tests.values()):
        if list(split.label_names) != list(splits.train.label_names):
            raise UserError(f"{split.source} has other label names than the training split. Give all the same list.")
    for split in (splits.train, splits.dev, *splits.tests.values()):
        check_input(Path(split.source))  # a plugin may have read it by its own means
    return splits


TASKS = Registry("task", Task)
register_task = TASKS.register
