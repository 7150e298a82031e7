"""tdcl-report."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tdcl.api.calls import writing_tables
from tdcl.config.fields import flag
from tdcl.errors import UserError
from tdcl.runs.guesses import latest_guesses
from tdcl.tables.export import write_table


def export_guesses(paths: Sequence[Path], guesses: Path, **others: Any) -> str:
    """Writes the labels that a model gave a run last."""
    if len(paths) > 1 or any(others.values()):
        raise UserError("--guesses writes one run's guessed labels, and no report. Give only that run and the file.")
    with writing_tables(guesses):
        table = latest_guesses(paths[0]).to_pydict()
        write_table(guesses, table)
    return f"Wrote {len(table['id']):,} guessed labels to {guesses}"


def report(paths: Sequence[Path], output: Path | None = None, *, randomised: bool = False, **given: Any) -> str:
    """Writes the report of one run or study, or compares several, and returns its tables as text.

    `given` has a `test_file` to compare runs on, and the options of tdcl-eval that say how to read it.
    """
    from tdcl.reporting import across_studies, between_runs
    from tdcl.reporting.report import write_report

    are_studies = all((path / "study.json").exists() for path in paths)
    for name in () if "test_file" in given else given:
        raise UserError(f"{flag(name)} is for a --test-file to compare runs on. Name one, or drop it.")
    if given and (are_studies or len(paths) == 1):
        first = shlex.join(["tdcl-eval", str(paths[0]), "--test-file", *map(str, given["test_file"])])
        raise UserError(f"--test-file here compares two runs or more. Run “{first}”, and then tdcl-report without it.")
    if len(paths) == 1:
        return write_report(paths[0], output, randomised=randomised)
    if are_studies:
        return across_studies.write_across(paths, output, randomised=randomised)
    output = output or paths[-1] / "comparison"
    if not given:
        return between_runs.compare_stored(paths, output, randomised=randomised)
    from tdcl.api.compare import compare

    return compare(paths, output, randomised=randomised, **given)
