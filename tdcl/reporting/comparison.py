"""The figures of each arm over its seeds, and against its baseline's: the content of summary.json."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import fmean, stdev
from typing import Any

from tdcl.config.fields import flag
from tdcl.config.options import training_options
from tdcl.errors import UserError
from tdcl.metrics.display import in_words
from tdcl.reporting.gaps import Pair
from tdcl.reporting.measures import MEAN, Tested, Tests, all_tests, results_on, usual_metrics
from tdcl.reporting.rounds import all_steps
from tdcl.reporting.run_summary import step_ratio
from tdcl.reporting.statistics import correct_p_values
from tdcl.reporting.verdict import judge_payback, outcome, outcome_of
from tdcl.reporting.views import View, views_by
from tdcl.runs.create import differences
from tdcl.runs.folder import Run
from tdcl.runs.records import MetricRecord, Results
from tdcl.runs.study import BASELINE, Rivals, Study, arm_signature, has_outside_scores, is_plain

Arms = Mapping[str, Mapping[int, Run]]


@dataclass(frozen=True)
class Summary:
    """docs/formats.md has the keys of each of the `arms`."""

    best_metric: MetricRecord
    measures: list[str]
    arms: dict[str, dict[str, Any]]
    group_metric: MetricRecord

    @property
    def judged_by(self) -> str:
        return in_words(self.group_metric.name) + " in the worst group" * (self.best_metric != self.group_metric)

    @property
    def views(self) -> list[View]:
        return views_by(self.best_metric, self.group_metric)


def summarise(arms: Arms, study: Study | None = None, *, randomised: bool = False) -> Summary:
    runs, swept = all_runs(arms), study.sweep.options if study and study.sweep else ()
    config, tests = runs[0].record, all_tests(runs)
    metric, measures = config.best_metric, Tested(tests, config.all_languages).measures
    figures = {arm: _figures(seeds, tests) for arm, seeds in arms.items()}
    summary = Summary(metric, list(measures), figures, usual_metrics(config)[0])

    def compared_with(name: str, pairs: Mapping[int, Pair]) -> dict[str, Any]:
        entry: dict[str, Any] = {"baseline": name, "paired_seeds": {}, **{view.key: {} for view in summary.views}}
        for (measure, splits), view in product(measures.items(), summary.views):
            if scored := _scored_in(view, splits, pairs, tests):
                entry[view.key][measure] = view.gap(list(scored.values()), splits, randomised=randomised)
                entry["paired_seeds"][view.name_on(measure)] = list(scored)
        return entry

    all_rivals = study.rivals if study else {}
    for arm in arms.keys() - {BASELINE, *(rivals.control for rivals in all_rivals.values())}:
        entry, rivals, run = figures[arm], all_rivals.get(arm, Rivals()), first_run(arms[arm])
        name = rivals.without or (BASELINE if swept else _baseline_of(run, arms))
        if not (pairs := _paired(arms, arm, name)):
            continue
        entry |= compared_with(name, pairs)
        entry |= _of_guesses(run, pairs) if rivals.without else _against_baseline(list(pairs.values()), swept)
        if rivals.control and (pairs := _paired(arms, arm, rivals.control)):
            entry["control"] = compared_with(rivals.control, pairs)
    compared = [it for arm in figures.values() for it in comparisons_of(arm)]
    correct_p_values([gap for arm in compared for view in summary.views for gap in arm[view.key].values()])
    for entry in compared:
        entry["verdicts"] = {measure: outcome_of(gap, metric) for measure, gap in entry["difference"].items()}
        entry["verdict"] = outcome(entry["difference"], metric)
        if "race" in entry:
            entry["race"]["uses_to_pay_back"], _ = judge_payback(entry, figures[entry["baseline"]], metric)
    return summary


def comparisons_of(arm: dict[str, Any]) -> list[dict[str, Any]]:
    """Against its baseline, and against its long control."""
    return [it for it in (arm, arm.get("control", {})) if "difference" in it]


def _paired(arms: Arms, arm: str, other: str) -> dict[int, Pair]:
    return {seed: Pair(run, arms[other][seed]) for seed, run in arms[arm].items() if seed in arms.get(other, {})}


def _scored_in(view: View, splits: Sequence[str], pairs: Mapping[int, Pair], tests: Tests) -> dict[int, Pair]:
    """The pairs whose runs both have a figure on all those splits. A test set may have come after some seeds."""

    def is_comparable(pair: Pair, name: str) -> bool:
        ours, theirs = (run.outcome.on_tests(tests).tests.get(name) for run in pair)
        return bool(ours and theirs and view.can_compare(ours, theirs))

    return {seed: pair for seed, pair in pairs.items() if all(is_comparable(pair, name) for name in splits)}


def study_arms(study: Study) -> tuple[Arms, list[str]]:
    """The runs that count, and notes on the others."""
    arms = study.finished()
    if not arms:
        raise UserError(f"No run of the study {study.path} has finished. Run its tdcl-study command first.")
    absent = [f"{arm} (seed {seed})" for arm in study.arms for seed in study.seeds if seed not in arms.get(arm, {})]
    notes = [f"Not finished, and so not counted: {', '.join(absent)}."] if absent else []
    for arm, rivals in study.rivals.items():
        if arm not in study.arms:
            notes.append(f"{arm} is the very run of {rivals.without}, since auto left the pool unused.")
    for arm, runs in arms.items():
        signatures = {seed: arm_signature(run.record, run.record.options) for seed, run in runs.items()}
        for seed, signature in signatures.items():
            if changes := "; ".join(differences(next(iter(signatures.values())), signature)):
                notes.append(f"Not counted, as it differs from the arm's first seed: {arm}, seed {seed} ({changes}).")
                del runs[seed]
    return arms, notes + _on_missing_tests(study, arms)


def _on_missing_tests(study: Study, arms: Arms) -> list[str]:
    tests, notes = all_tests(all_runs(arms)), []
    for name in tests:
        scored = {arm: results_on(name, runs, tests) for arm, runs in arms.items()}
        if missing := [
            f"{arm} (seed {seed})" for arm, runs in arms.items() for seed in runs if seed not in scored[arm]
        ]:
            notes.append(
                f"Not scored on the same {name} as the others, and so not counted there: {', '.join(missing)}. "
                f"tdcl-eval {shlex.quote(str(study.path))} --test-file FILE scores every run."
            )
    return notes


def all_runs(arms: Arms) -> list[Run]:
    return [run for seeds in arms.values() for run in seeds.values()]


def first_run(runs: Mapping[int, Run]) -> Run:
    return next(iter(runs.values()))


def race(pairs: Sequence[Pair]) -> dict[str, Any]:
    """What a run and its baseline each take to first reach the baseline's best dev score, for each seed."""
    ours = [_first_reaching(run, baseline) for run, baseline in pairs]
    theirs = [_first_reaching(baseline, baseline) for _, baseline in pairs]
    return {
        "steps": [entry.get("step") for entry in ours],
        "seconds": [entry.get("elapsed") for entry in ours],
        "teacher_seconds": [run.seconds.teacher for run, _ in pairs],
        "baseline_steps": [entry["step"] for entry in theirs],
        "baseline_seconds": [entry["elapsed"] for entry in theirs],
    }


def best_evaluation(run: Run) -> dict[str, Any]:
    """Its line of the log."""
    return next(entry for entry in run.log("dev") if entry["step"] == run.outcome.best_step)


def _first_reaching(run: Run, baseline: Run) -> dict[str, Any]:
    metric = baseline.record.best_metric
    target = best_evaluation(baseline)[metric.name]
    return next((entry for entry in run.log("dev") if not metric.sign * entry[metric.name] < metric.sign * target), {})


def _baseline_of(run: Run, arms: Arms) -> str:
    """Random order with this run's training options, if the study has it."""
    plain = {name: first_run(runs) for name, runs in arms.items() if is_plain(first_run(runs).record)}
    alike = (name for name, other in plain.items() if _training(other) == _training(run))
    return BASELINE if is_plain(run.record) else next(alike, BASELINE)


def _training(run: Run) -> dict[str, Any]:
    config = run.record
    chosen = {name: value for name, value in config.trained_with.items() if value != config.options.get(name)}
    return training_options({**config.identity, **chosen}, without=["seed"])


def _against_baseline(pairs: Sequence[Pair], swept: Collection[str]) -> dict[str, Any]:
    """Each arm was tuned on the `swept` options, so those confound nothing."""
    ratios = [step_ratio(run.outcome.best_step, baseline.outcome.best_step) for run, baseline in pairs]
    (ours, theirs), has_order = map(_training, pairs[0]), not is_plain(pairs[0].run.record)
    differing = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    return {
        "also_differs_in": [flag(name) for name in differing if has_order and name not in swept],
        "differs_only_in": [flag(name) for name in differing if not has_order],
        "time_ratio": {"mean": fmean(ratios), "min": min(ratios), "per_seed": ratios},
        "race": race(pairs),
    }


def _of_guesses(run: Run, pairs: Mapping[int, Pair]) -> dict[str, Any]:
    """Such a run builds on another's work, so its log says nothing of speed."""
    if run.outcome.self_training:
        is_own = all(it.run.baseline and it.run.baseline.path.samefile(it.baseline.path) for it in pairs.values())
        others = ["--teacher"] * (has_outside_scores(run.record.options) and not is_own)
        return {"learns_from": "the pool", "counts_teacher": True, "also_differs_in": others}
    from tdcl.stages.side_by_side import distilled_from

    return {"learns_from": "distilling", "counts_teacher": distilled_from(run.path).seconds > 0, "also_differs_in": []}


def _figures(runs: Mapping[int, Run], tests: Tests) -> dict[str, Any]:
    results = [run.outcome for run in runs.values()]
    names = dict.fromkeys(name for it in results for split in (it.dev, *it.tests.values()) for name in split.metrics)
    metrics = {name: _over_seeds([_by_split(run, name, tests) for run in runs.values()]) for name in names}
    seconds = [result.seconds.to_json() for result in results]
    return {
        "seeds": list(runs),
        "total_steps": max(map(all_steps, results)),
        "accuracy": metrics.get("accuracy", {}),
        "metrics": metrics,
        **_over_seeds([_steps_of(it) for it in results]),
        "skipped": fmean(result.skipped for result in results),
        "seconds": {name: fmean(entry[name] for entry in seconds) for name in seconds[0]},
    }


def _steps_of(results: Results) -> dict[str, int]:
    """Those of a last round would mislead."""
    return (
        {} if results.self_training else {"best_step": results.best_step, "curriculum_steps": results.curriculum_steps}
    )


def _by_split(run: Run, metric: str, tests: Tests) -> dict[str, float | None]:
    """On dev and those very tests. A run may since have been given another of the same name."""
    results, best = run.outcome.on_tests(tests), best_evaluation(run)
    table = Tested.of(run, results).by_split(metric)
    if "language_mean" in best and metric == run.record.best_metric.name:
        name = "dev, all languages" if MEAN in table else "dev, the languages found"
        table = {"dev": table["dev"], name: best["language_mean"]} | table
    splits = {"dev": results.dev, **results.tests}
    return table | {f"{name} without copies of training rows": it.unseen.get(metric) for name, it in splits.items()}


def _over_seeds(tables: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The spread of each figure, over the seeds that have it."""
    spreads = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        per_seed = [table.get(name) for table in tables]
        if values := [value for value in per_seed if value is not None]:
            std = stdev(values) if len(values) > 1 else None
            spreads[name] = {"mean": fmean(values), "std": std, "per_seed": per_seed}
    return spreads
