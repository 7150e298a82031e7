"""Turns the JSON of earlier versions into today's, in memory. No other code knows those formats."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tdcl.config.components import AUTO, DEFAULT_SCHEDULER
from tdcl.data.predictions import Predictions
from tdcl.metrics.classification import BUILT_IN
from tdcl.metrics.judge import TEST, judge
from tdcl.objectives import IMPLIED, implied_objective
from tdcl.runs.records import LEFT_OPEN, Results, Role, RunConfig
from tdcl.storage import FORMAT, order_digest, reading
from tdcl.tasks import TASKS

Json = dict[str, Any]

_MAX_LENGTH = 128  # the default that they had
_FORMAT_1_FAST_FAMILIES = ("bert", "roberta", "xlm-roberta")
_PAPER_SCHEDULERS = ("comp", "compvar", "anneal", "annealvar")


def config(stored: Json, folder: Path) -> Json:
    if stored["format"] == FORMAT:
        return stored
    names, is_student = stored["label_names"], stored["dynamics_epochs"] is None
    shown = [{"name": name, "best": "high", "is_share": True} for name in ["accuracy", "macro-f1"][: 1 + bool(names)]]
    implied = _implied(stored["options"])
    task = TASKS.get(stored["options"]["task"])
    format_1 = {
        "all_languages": list(task.languages) if task else [],
        "role": Role.PROBE if stored.get("probe") else Role.STUDENT if is_student else Role.TEACHER,
        "objective": implied_objective(has_choices=not names).name,
        "best_metric": shown[0],
        "shown_metrics": shown,
        "inputs": {} if "inputs" in stored else _row_order(folder),
    }
    return _signed(format_1 | stored) | {"options": _with_recipe(stored["options"]) | implied, "implied": implied}


def results(stored: Json, data: Mapping[str, Any]) -> Json:
    """`data` is the run's, as it was stored. It had the test sets too."""
    if stored["format"] == FORMAT or "best_step" not in stored:  # a probe's have not changed
        return stored

    def split(figures: Json, name: str) -> Json:
        metrics = {} if figures["accuracy"] is None else {"accuracy": figures["accuracy"]}
        return {"metrics": metrics, "fingerprint": data.get(name, {}).get("fingerprint")} | figures

    dev = stored.get("dev") or {"accuracy": stored["dev_accuracy"], "examples": data["dev"]["examples"], "kind": TEST}
    return stored | {
        "dev": split(dev, "dev"),
        "test": {name: split(figures, f"test/{name}") for name, figures in stored["test"].items()},
        "baseline": stored.get("baseline") and results(stored["baseline"], data),
    }


def with_class_figures(outcome: Results, record: RunConfig, predicted: Callable[[str], Predictions]) -> Results:
    """Format 1 stored only accuracy at first, and the rest follows from the predictions."""
    tests = dict(outcome.tests)
    for name, split in tests.items():
        if record.label_names and list(split.metrics) == ["accuracy"] and not split.per_class:
            judged = judge(predicted(name), [kind() for kind in BUILT_IN], has_classes=True, shown=())
            tests[name] = replace(split, metrics=judged.metrics, per_class=judged.per_class)
    return replace(outcome, tests=tests)


def teacher(stored: Json) -> Json:
    """The record in a file of scores."""
    if stored.get("format") == FORMAT:
        return stored
    if "identity" not in stored:
        return {"other_seconds": stored.get("seconds", 0.0)} | stored
    has_model = "best_step" in stored.get("results", {})
    return _signed(stored) | {"results": results(stored["results"], stored["data"]) if has_model else None}


def study(stored: Json) -> Json:
    if stored["format"] == FORMAT or not stored["settings"]:
        return stored
    identity = _identity(stored["settings"]["identity"])
    return stored | {"settings": stored["settings"] | {"identity": identity}, "implied": _implied(identity)}


def chose_only_the_order(record: RunConfig) -> bool:
    """As auto did in format 1. Further seeds of such an arm must do likewise."""
    return bool(record.choice) and LEFT_OPEN not in record.inputs


def curriculum_rule(options: Mapping[str, Any]) -> Json:
    """The paper's, for a run from before its schedulers had another."""
    is_earlier = options["scheduler"] in _PAPER_SCHEDULERS and "curriculum_rule" not in options
    return {"curriculum_rule": "paper"} if is_earlier else {}


def progress(stored: Json, model_type: str) -> Json:
    """The part of a checkpoint that says how far the run has come."""
    if "best_score" in stored:
        return stored
    (key,) = (name for name in stored if name.startswith("best_") and name != "best_step")
    is_unscored = stored["best_step"] == 0 and stored[key] == -1 and key == "best_accuracy"
    path = stored.get("path") or ("fast" if model_type in _FORMAT_1_FAST_FAMILIES else "stock")
    others = {name: value for name, value in stored.items() if name != key}
    return others | {"best_score": None if is_unscored else stored[key], "path": path}


def _implied(options: Json) -> Json:
    had_other_defaults = ["model", "max_length", "max_new_tokens"]
    defaults_of_then = {name: options[name] for name in had_other_defaults if name in options}
    if options.get("objective") not in (None, *IMPLIED) and options.get("ranking", "global") == "global":
        defaults_of_then["ranking"] = "global"
    return defaults_of_then | {"split_copies": True}


def _signed(stored: Json) -> Json:
    data = {name: split for name, split in stored["data"].items() if not name.startswith("test/")}
    return stored | {"identity": _identity(stored["identity"]), "data": data}


def _identity(stored: Json) -> Json:
    return {"max_length": _MAX_LENGTH} | _with_recipe(stored)


def _with_recipe(options: Json) -> Json:
    return options | {"scheduler": DEFAULT_SCHEDULER, "recipe": AUTO} if options.get("scheduler") == AUTO else options


def _row_order(folder: Path) -> Json:
    """A run that stored no inputs still has the order of its rows, in its dynamics or its scores."""
    import pyarrow.parquet

    for path in filter(Path.exists, [folder / "dynamics/examples.parquet", folder / "scores.parquet"]):
        with reading(path):
            ids = pyarrow.parquet.ParquetFile(path).read(["id"])["id"].to_pylist()
        return {"row_order": order_digest(list(map(str, ids)))}
    return {}
