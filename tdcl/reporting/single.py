"""One run's results, beside its baseline's if it has one."""

import shlex
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from tdcl.options import as_flags
from tdcl.reporting.tables import TextTable, percent
from tdcl.runs.folder import Run
from tdcl.schedulers.auto import AUTO

MEAN, MEAN_WITHOUT_ENGLISH = "zero-shot mean", "mean without en"
OOD = " (OOD)"


def accuracies(results: Mapping[str, Any]) -> dict[str, float | None]:
    """Dev, each language, their means, the other test sets, and then those out of distribution."""

    def of_kind(kind: str, suffix: str = "") -> dict[str, float | None]:
        return {name + suffix: test["accuracy"] for name, test in results["test"].items() if test["kind"] == kind}

    means = {MEAN: results["zero_shot"], MEAN_WITHOUT_ENGLISH: results["zero_shot_without_english"]}
    return {
        **({"dev": results["dev_accuracy"]} if "dev_accuracy" in results else {}),
        **of_kind("language"),
        **{name: mean for name, mean in means.items() if mean is not None},
        **of_kind("test"),
        **of_kind("out-of-distribution", OOD),
    }


def describe_run(config: Mapping[str, Any]) -> str:
    options = config["options"]
    data = options.get("dataset") or "/".join(PurePath(options.get("train_file") or options["task"]).parts[-2:])
    return f"{data}{' (synthetic data)' if config['synthetic'] else ''} with {options['model']}"


def arm_name(options: Mapping[str, Any]) -> str:
    ranked_by = f":{options['difficulty']}" if options["difficulty"] and options["scheduler"] != AUTO else ""
    return options["scheduler"] + ranked_by + " --stratify" * bool(options.get("stratify"))


def run_summary(run: Run) -> str:
    config, results = run.config, run.results
    baseline, ours = results["baseline"], accuracies(results)
    name = arm_name(config["options"])
    if baseline:
        theirs = accuracies(baseline)
        header = ["accuracy (%)", "teacher (random)", f"student ({name})", "difference"]
        rows = [
            [split, percent(theirs.get(split)), percent(ours[split]), _gap(ours[split], theirs.get(split))]
            for split in ours
        ]
        ratio = f"{results['best_step'] / baseline['best_step']:.2f}x"
        rows.append(["best step", f"{baseline['best_step']:,}", f"{results['best_step']:,}", ratio])
        rows.append(["training seconds", *(f"{side['seconds']['train']:,.1f}" for side in (baseline, results)), ""])
    else:
        header = ["accuracy (%)", name]
        rows = [[split, percent(score)] for split, score in ours.items()]
        rows += [
            ["best step", f"{results['best_step']:,}"],
            ["training seconds", f"{results['seconds']['train']:,.1f}"],
        ]
    lines = [TextTable(header, rows, f"{describe_run(config)}, {results['total_steps']:,} steps").text(), ""]
    if config.get("recipe"):
        lines.append(f"auto chose: {shlex.join(as_flags(config['recipe']))}")
    if baseline:
        lines.append("One seed proves nothing: tdcl-study repeats the comparison and gives its uncertainty.")
    elif config["dynamics_epochs"] is None:
        lines.append(
            "No teacher trained just as this student did, so there is no baseline to compare with. "
            "One seed proves nothing in any case: tdcl-study compares with random order over several."
        )
    return "\n".join([*lines, f"The model is in {run.path / 'best'}"])


def evaluation_summary(results: Mapping[str, Any]) -> str:
    sizes = {name: f"{test['examples']:,}" for name, test in results["test"].items()}
    rows = [
        [name, percent(score), sizes.get(name.removesuffix(OOD), "")] for name, score in accuracies(results).items()
    ]
    return TextTable(["split", "accuracy (%)", "examples"], rows).text()


def _gap(ours: float | None, theirs: float | None) -> str:
    return "" if ours is None or theirs is None else f"{100 * (ours - theirs):+.2f}"
