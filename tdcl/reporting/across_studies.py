"""One table across studies, like the paper's Table 3: a row for each arm, and a column for each test."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tdcl.errors import UserError
from tdcl.reporting.comparison import Summary, all_runs, study_arms, summarise
from tdcl.reporting.measures import MEAN
from tdcl.reporting.page import Page
from tdcl.reporting.statistics import SIGNIFICANT
from tdcl.reporting.study_tables import DOUBTS, UNCERTAINTY, differences, mean_and_spread
from tdcl.reporting.tables import Figures, TextTable, heading
from tdcl.runs.study import Study

_SCORES = (
    "Across tasks: mean ± standard deviation over seeds, with the time ratio in brackets; "
    f"* marks a difference from its baseline with p below {SIGNIFICANT}"
)


def write_across(paths: Sequence[Path], output: Path | None, *, randomised: bool = False) -> str:
    """Returns the tables as text."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError("A study is named twice. Name each study once.")
    summaries, notes, names = {}, [], [path.resolve().name for path in paths]
    for short, study in zip(names, map(Study.open, paths), strict=True):
        name = short if names.count(short) == 1 else str(study.path)
        arms, remarks = study_arms(study)
        summaries[name] = summarise(arms, study, randomised=randomised)
        if all_runs(arms)[0].record.synthetic:
            remarks.append("Its data is synthetic.")
        if not summaries[name].measures:
            remarks.append("It has no labelled test set, and so no column.")
        notes += [f"{name}: {remark}" for remark in remarks]
    rows = [[name, *row] for name, summary in summaries.items() for row in differences(summary).rows]
    gaps = TextTable(["study", "arm", "on", *UNCERTAINTY, "seeds"], rows, f"Difference from random: {DOUBTS}", [1, 2])
    page = Page(f"Comparison across {', '.join(summaries)}", {"scores": _scores(summaries), "differences": gaps}, notes)
    return page.write(output or paths[-1] / "comparison", {"studies": summaries})


def _scores(summaries: Mapping[str, Summary]) -> TextTable:
    columns = {
        f"{name}{'' if measure in (MEAN, 'test') else f', {measure}'}, {heading(it.best_metric)}": (it, measure)
        for name, it in summaries.items()
        for measure in it.measures
    }
    arms = dict.fromkeys(arm for summary in summaries.values() for arm in summary.arms)
    rows = [[arm, *(_cell(summary, arm, measure) for summary, measure in columns.values())] for arm in arms]
    return TextTable(["arm", *columns], rows, _SCORES)


def _cell(summary: Summary, arm: str, measure: str) -> str:
    if (figures := summary.arms.get(arm)) is None:
        return ""
    cell = mean_and_spread(figures["metrics"][summary.best_metric.name].get(measure), summary.best_metric)
    if measure not in figures.get("difference", {}):
        return cell
    gap, ratio = figures["difference"][measure], figures.get("time_ratio", {}).get("mean")
    numbers = {**cell.numbers, "p": gap.p_adjusted, "time ratio": ratio}
    return Figures(f"{cell}{'*' * gap.is_clear}" + ("" if ratio is None else f" ({ratio:.2f})"), numbers)
