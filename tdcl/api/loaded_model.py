"""A trained model, loaded under its run's options and those that are given, as tdcl-eval and tdcl-report need it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tdcl.api.evaluated_rows import read_test
from tdcl.config.components import Components
from tdcl.config.fields import build, values_of
from tdcl.config.options import DataOptions, RuntimeOptions, TrainingOptions
from tdcl.data.examples import Examples
from tdcl.data.label_map import LabelMap, labels_in
from tdcl.errors import UserError, excerpt, listing
from tdcl.inference.locating import run_at
from tdcl.messages import log
from tdcl.metrics import METRICS
from tdcl.metrics.goal import Goal
from tdcl.models.readable import without_unreadable
from tdcl.overwriting import check_input, files_among
from tdcl.runs.folder import Run
from tdcl.stages.training_rows import training_rows
from tdcl.tasks.custom import Custom

if TYPE_CHECKING:
    from tdcl.inference.predictor import Predictor
    from tdcl.stages.retesting import Tester

_MODEL_OPTIONS = ("max_length", "precision", "fast_path")
_ALLOW_BLANKS = ("reviewed", "unlabelled")  # among a training file's labels. Their own files are not read.
# A built-in task names no columns, so these are the usual ones: for one text, and for pairs.
_ONE_TEXT, _PAIR = (
    ("text|sentence",),
    ("premise|sentence1|question1|question", "hypothesis|sentence2|question2|sentence"),
)


def task_for(run: Run | None, given: Mapping[str, Any]) -> str:
    return given.get("task") or (run.record.options["task"] if run and "test_file" not in given else "custom")


def options_for(task: str) -> list[str]:
    """The options that bear on an evaluation."""
    components = Components.of({"task": task})
    about_training = (*_ALLOW_BLANKS, "max_unlabelled", "skip_tests")
    about_data = [name for name in components.names_in("data") if name not in about_training]
    return [*components.names_in(f"task {task}"), *about_data, *_MODEL_OPTIONS, "metrics", "device"]


@dataclass(frozen=True)
class LoadedModel:
    run: Run | None
    predictor: "Predictor"
    components: Components

    @classmethod
    def of(cls, path: str | Path, *, max_new_tokens: int | None = None, **given: Any) -> "LoadedModel":
        from tdcl.inference.predictor import Predictor

        run = run_at(path)
        values = _with_own_options(run, given)
        components = Components.of(values)
        training, runtime = components.configs[TrainingOptions], components.configs[RuntimeOptions]
        for file in files_among(given.values()):
            check_input(file)
        predictor = Predictor.load(
            path,
            device=runtime.device,
            precision=training.precision,
            fast_path=training.fast_path,
            max_length=values.get("max_length"),
            max_new_tokens=max_new_tokens,
        )
        usage, known = predictor.usage, values_of(components.chosen("task").config)
        usual = {"text_columns": _PAIR if usage.pairs else _ONE_TEXT} if usage.pairs is not None else {}
        as_trained = {name: value for name in ("text_columns", "choice_columns") if (value := getattr(usage, name))}
        columns = {**usual, **predictor.objective.defaults, **as_trained}
        components = Components.of({name: value for name, value in columns.items() if name in known} | values)
        if isinstance(task := components.chosen("task"), Custom):
            task.objective = predictor.objective
        return cls(run, predictor, components)

    @property
    def task(self) -> Any:
        return self.components.chosen("task")

    @property
    def data(self) -> DataOptions:
        return self.components.configs[DataOptions]

    def label_map(self, words: Sequence[str], classes: Sequence[str] | None = None) -> LabelMap:
        """`classes` are those of several models."""
        from tdcl.stages.retesting import merging_of

        if words:
            merging_of(self.predictor.objective)
        are_tags = self.predictor.objective.can_offer("tags")
        return LabelMap(words, self.predictor.label_names if classes is None else classes, are_tags=are_tags)

    def read_files(self, label_map: LabelMap, *, may_lack: bool = False) -> list[Examples]:
        """Each --test-file, whole."""
        files = self.task.config.test_file
        return [read_test(self.task, self.data, file, label_map.readable, may_lack=may_lack) for file in files]

    def taken(self, examples: Examples, size: int | None, seed: int) -> Examples:
        examples, model = examples.sample(size, seed), self.predictor
        skips = model.objective.can_offer("text") and getattr(self.task.config, "skip_bad_rows", False)
        return without_unreadable(examples, model.objective, model.name, model.max_length) if skips else examples

    def mapped(
        self, splits: list[Examples], label_map: LabelMap, given: Mapping[str, Any], *, may_lack: bool = False
    ) -> list[Examples]:
        """Checks that the flags which were given fit the splits, and applies the map."""
        if given.get("group_column") and all(split.groups is None for split in splits):
            raise UserError(f"{splits[0].source} has no column {given['group_column']!r}. Check --group-column.")
        label_map.check(splits)
        splits = [label_map.applied(split, may_lack=may_lack) for split in splits]
        if label_map.pairs:
            log.info("Counting %s", ", ".join(f"{excerpt(a)} as {excerpt(b)}" for a, b in label_map.pairs.items()))
            found = {label_map.kind_of(label) for split in splits for label in labels_in(split)}
            if found and (unused := sorted(set(map(label_map.kind_of, label_map.names)) - found)):
                log.info("No row has %s, so such an answer is wrong. Map it too, if it means another.", listing(unused))
        return splits

    def tester(self, label_map: LabelMap, examples: Examples, more: Sequence[str] = ()) -> "Tester":
        """It judges by the run's own metrics, and any others that are asked for."""
        from tdcl.stages.retesting import Tester

        run, objective = self.run, self.predictor.objective
        names = [metric.name for metric in run.record.shown_metrics if metric.name in METRICS] if run else []
        best = names[0] if names and names[0] != objective.metric else None  # which may not fit this data
        asked = [*names, *self.components.configs[RuntimeOptions].metrics, *more]
        more = [name for name in asked if name != objective.metric]
        options = {**(run.record.options if run else {}), **self.components.given}
        goal = Goal.of(objective, examples, best, more, lambda kind: kind(build(kind.Config, options)))
        train = training_rows(run, objective) if run else None
        return Tester(self.predictor, run, goal, train, label_map, getattr(self.task.config, "group_column", None))


def _with_own_options(run: Run | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """A run's options fill in for those that are not given."""
    task, stored = task_for(run, given), run.record.options if run else {}
    usable = [*options_for(task), *_ALLOW_BLANKS] if stored.get("task") == task else _MODEL_OPTIONS
    inherited = set(usable) - {"device", "metrics"}
    if "test_file" in given:
        inherited -= {"max_eval_examples", "encoding", "quoting", "skip_bad_rows"}  # these described other files
    return {name: stored[name] for name in inherited & stored.keys()} | {**given, "task": task}
