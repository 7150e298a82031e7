"""A run's pool. Test texts stay out of it, yet a run may be given other tests, so it goes by those it began with."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tdcl.config.options import DataOptions
from tdcl.data.examples import Examples, Splits
from tdcl.errors import UserError
from tdcl.objectives import Objective
from tdcl.runs.folder import Run, study_folder
from tdcl.tasks.base import Task
from tdcl.tasks.custom import Custom
from tdcl.tasks.pool import read_pool


def pool_of_run(
    task: Task, objective: Objective, data: DataOptions, whole: Splits, train: Examples, options: Mapping[str, Any]
) -> Examples:
    """`options` are the run's, as JSON stores them."""
    first_tests = _first_tests(task, data, train, options)
    if first_tests is None:
        return read_pool(task, objective, data, whole, train)
    pool = read_pool(task, objective, data, replace(whole, test=first_tests), train)
    for test in whole.test.values():
        if count := test.are_in(pool).sum():
            raise UserError(
                f"{count:,} texts of {test.source} are among the unlabelled rows that {options['save_dir']} learns "
                "from, which may flatter its score. Choose another --save-dir, to train with them kept out, or test "
                "this model all the same with tdcl-eval."
            )
    return pool


def _first_tests(
    task: Task, data: DataOptions, train: Examples, options: Mapping[str, Any]
) -> dict[str, Examples] | None:
    """Those of the run or study in --save-dir, if they are other files than today's and can still be read."""
    if not (options["save_dir"] and isinstance(task, Custom)):
        return None
    folder = Path(options["save_dir"])
    in_study = sorted(study_folder(folder).glob("*/seed-*/config.json"), key=os.path.getmtime)
    stored = (Run(config.parent).record.options for config in [*folder.glob("config.json"), *in_study])
    files = next((it.get("test_file") for it in stored if it.get("unlabelled") is not None), None)
    if files is None or files == options["test_file"]:
        return None
    earlier = Custom(replace(task.config, test_file=tuple(files)))
    earlier.objective = task.objective
    with suppress(UserError):
        return earlier.load_tests(data, train.label_names).test
    return None
