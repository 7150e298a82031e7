"""Reads the rows that an evaluation needs: named files, and a task's splits."""

from collections.abc import Callable, Sequence
from typing import Any

from tdcl.config.fields import build
from tdcl.config.options import DataOptions
from tdcl.data.examples import Examples, Tests
from tdcl.data.label_map import ADVICE
from tdcl.errors import UserError, unknown
from tdcl.messages import log
from tdcl.reviewing.checks import read_review
from tdcl.reviewing.new_classes import expect_new_classes
from tdcl.runs.folder import Run
from tdcl.runs.records import REVIEWED
from tdcl.tables.bad_rows import BadRowsError
from tdcl.tasks.base import SeparableTask, Task, load_whole, sampled
from tdcl.tasks.custom import Custom
from tdcl.tasks.from_table import ExampleReader


def read_test(task: Custom, options: DataOptions, file: Any, names: Sequence[str], *, may_lack: bool) -> Examples:
    """With `may_lack`, it may have labels besides `names`."""
    try:
        reader = ExampleReader(task.config, options.encoding, task.objective, names)
        return reader.read(file, "the test table", need_labels=False)
    except BadRowsError as error:
        others = sorted({label for fault in error.faults.values() if (label := getattr(fault, "label", None))})
        if not set(others) - set(names):
            raise
        if not may_lack:
            raise UserError(f"{error}\n{ADVICE}") from error
        return read_test(task, options, file, [*names, *others], may_lack=True)


def whole_splits(
    task: Task, options: DataOptions, label_names: Sequence[str], names: Sequence[str] | None
) -> tuple[dict[str, Examples], Tests]:
    """Those that are named, and all the tests that were read. It reads no more than it must, if the task allows."""
    if isinstance(task, Custom) and not (task.config.train_file or task.config.dataset or task.config.dev_file):
        raise UserError("Say what to evaluate on, with --test-file FILE or --task NAME.")
    if isinstance(task, SeparableTask):
        tests = task.load_tests(options, label_names) if not names or set(names) - {"train", "dev"} else Tests()
        names = names or list(tests.tests) or ["dev"]
        loaders = {"train": task.load_train, "dev": task.load_dev}
        available = {name: load(options, label_names) for name, load in loaders.items() if name in names}
    else:
        tests = splits = load_whole(task, options)
        available = {"train": splits.train, "dev": splits.dev}
    available |= tests.tests | {f"dev-{name}": examples for name, examples in tests.dev_languages.items()}
    for name in set(names or ()) - available.keys():
        raise unknown("split", name, dict.fromkeys(["train", "dev", *available]))
    return {name: available[name] for name in names or tests.tests or ["dev"]}, tests


def check_unchanged(task: Task, run: Run, name: str, whole: Examples, taken: Callable[..., Examples]) -> None:
    options, data = run.record.options, run.record.data
    if REVIEWED in data and name in (data if run.record.implied else ["train"]):
        log.warning("%s learnt from corrected labels, but these are the %s labels as given.", run.path, name)
    stored = data.get(name) or (run.outcome.tests.get(name) if run.finished else None)
    size = options["max_train_examples" if name == "train" else "max_eval_examples"]
    if stored is None or taken(whole, size, options["data_seed"]).fingerprint == stored.fingerprint:
        return
    changed = f"{whole.source} does not give the {name} split that {run.path} had"
    if name == "dev" and isinstance(task, Custom) and task.holds_out_dev:
        raise UserError(
            f"{changed}: other rows are held out now, and the model may have trained on them. "
            "Restore the file and the data flags, or evaluate on a --test-file."
        )
    log.warning("%s, so the figures may differ from the run's.", changed)


def checked_dev(task: Task, run: Run) -> Examples:
    """The dev split of a run with --reviewed, which has the checked labels."""
    options = build(DataOptions, run.record.options)
    expect_new_classes(task, options.reviewed)
    whole = load_whole(task, options)
    dev = read_review(options.reviewed, sampled(whole, options), whole, task.config, guesses_dev=False).applied().dev
    if dev.revision is None or dev.revision.digest != run.record.data[REVIEWED].fingerprint:
        raise UserError(f"The sheets of {run.path} have changed. Restore them, or evaluate on a --test-file.")
    return dev
