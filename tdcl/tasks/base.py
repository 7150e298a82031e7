"""What a task is."""

from collections.abc import Mapping
from typing import Any, ClassVar

from tdcl.data.examples import Splits
from tdcl.errors import UserError
from tdcl.registry import Component, Registry
from tdcl.settings import DataOptions


class Task(Component):
    """A source of examples. `defaults` overrides the defaults of any options, such as `{"lr": 1e-5}`."""

    defaults: ClassVar[Mapping[str, Any]] = {}
    synthetic: ClassVar[bool] = False  # generated data is called so wherever its results appear

    def load(self, options: DataOptions) -> Splits:
        """Reads every split, whole. Samples are taken afterwards."""
        raise NotImplementedError


def load_splits(task: Task, options: DataOptions) -> Splits:
    splits = task.load(options)
    for name, split in (("training", splits.train), ("dev", splits.dev)):
        if split.labels is None:
            raise UserError(f"{split.source} has no labels, but the {name} split needs them. Use a labelled file.")
    for split in (splits.dev, *splits.tests.values()):
        if list(split.label_names) != list(splits.train.label_names):
            raise UserError(f"{split.source} has other label names than the training split. Give all the same list.")
    return splits.sample(options.max_train_examples, options.max_eval_examples, options.data_seed)


TASKS = Registry("task", Task)
register_task = TASKS.register
