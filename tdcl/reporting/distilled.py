"""A student beside the model that it was distilled from."""

from collections.abc import Iterator

from tdcl.reporting.tables import TextTable, heading, number, score
from tdcl.runs.folder import Run


def distilled_table(run: Run) -> TextTable:
    """It has no rows unless the run was distilled."""
    compared, metric, rows = run.outcome.distilled, run.record.best_metric, []
    are_numbers = "rmse" in run.outcome.dev.metrics
    header = ["", "teacher", "student", "correlation" if are_numbers else "same answer (%)"]
    if compared is None:
        return TextTable(header, [])
    sides = (compared.teacher, compared.student)
    for name in dict.fromkeys([*compared.student.figures, *compared.agreement]):
        figures = [score(side.figures.get(name), metric.is_share) for side in sides]
        rows.append([f"{heading(metric)}, {name}", *figures, score(compared.agreement.get(name), not are_numbers)])
    blank = number(None)
    rows.append(["million parameters", *(number(side.parameters / 1e6, ",.1f") for side in sides), blank])
    rows.append(["rows a second", *(number(side.rows_per_second, ",.0f") for side in sides), blank])
    return TextTable(header, rows, f"Teacher and student: the teacher is {compared.teacher.model}")


def distilled_notes(run: Run) -> Iterator[str]:
    if (compared := run.outcome.distilled) is None:
        return
    if compared.seen is None:
        yield "What the teacher trained on is unknown. Any dev or test rows among it flatter both models."
    sizes = {name: split.examples for name, split in {"dev": run.outcome.dev, **run.outcome.tests}.items()}
    for name, count in (compared.seen or {}).items():
        if count and name in sizes:
            yield (
                f"The teacher trained on {count:,} of the {sizes[name]:,} {name} rows, which the comparison leaves "
                "out. Such rows may flatter the student's other figures."
            )
