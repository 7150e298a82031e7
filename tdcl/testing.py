"""The contracts that every built-in component passes, for plugin authors' own tests.

Each check raises `AssertionError` with the rule that was broken. Keywords are the component's flags.
"""

import pickle
import random
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from tdcl.config.components import AUTO, DEFAULT_SCHEDULER
from tdcl.config.fields import build
from tdcl.data.examples import Examples
from tdcl.data.predictions import Predictions, as_objects, softmax
from tdcl.data.ragged import offsets_of
from tdcl.data.tokens import Tokens
from tdcl.difficulty import DIFFICULTIES
from tdcl.difficulty.base import Embeddings, check_needs, with_difficulty
from tdcl.difficulty.dynamics import Dynamics, readable_from
from tdcl.difficulty.scores import Scores
from tdcl.errors import CurriculumWarning, UserError
from tdcl.metrics import METRICS
from tdcl.objectives.causal_lm import Responses
from tdcl.objectives.token_classification import Taggings
from tdcl.resolve import resolve
from tdcl.schedulers import SCHEDULERS
from tdcl.schedulers.choose_order import EVIDENCE
from tdcl.schedulers.make_plan import make_plan
from tdcl.schedulers.plan import Plan
from tdcl.stages.context import Context
from tdcl.stages.run_stage import RunStage
from tdcl.stages.runner import stages_of

__all__ = ["check_difficulty", "check_metric", "check_objective", "check_recipe", "check_scheduler", "check_task"]


def _require(condition: object, rule: str) -> None:
    if not condition:  # not `assert`, which python -O would remove
        raise AssertionError(rule)


def check_scheduler(name: str, **options: Any) -> None:
    """Checks that the plan is a pure function with valid batches, on ordinary and on awkward scores."""
    kind = SCHEDULERS.find(DEFAULT_SCHEDULER if name == AUTO else name)
    needed = {"confidence", "variability", kind.difficulty, kind.weights, options.get("difficulty"), *EVIDENCE}
    columns = sorted(filter(None, needed))
    rng = np.random.default_rng(0)
    for size, tied in ((200, False), (200, True), (5, False), (1, False)):
        scores = {column: np.ones(size) if tied else rng.integers(0, 6, size) for column in columns}
        scores |= {"label": np.arange(size) % 3, "group": np.array(_groups(size))}
        with warnings.catch_warnings(action="ignore", category=CurriculumWarning):
            _check_plans(name, scores, size, {"batch_size": 8, "total_steps": 60, **options})


def _groups(size: int) -> list[str]:
    return ["" if row == 1 else "rare" if row % 7 == 0 else "common" for row in range(size)]


def _check_plans(name: str, scores: dict[str, Any], size: int, options: dict[str, Any]) -> None:
    def batches(seed: int) -> list[list[int]]:
        return [batch.tolist() for batch in make_plan(name, scores, seed=seed, **options)]

    place = f"{name}, with {size} examples:"
    global_states = pickle.dumps((random.getstate(), np.random.get_state()))
    expected, plan = batches(1), make_plan(name, scores, seed=1, **options)
    _require(
        pickle.dumps((random.getstate(), np.random.get_state())) == global_states, f"{place} it used a global generator"
    )
    for step in reversed(range(len(plan))):
        batch = plan.batch(step)
        _require(batch.tolist() == expected[step], f"{place} seeking to step {step} gave another batch than replaying")
        _require(batch.dtype == np.int64 and batch.ndim == 1, f"{place} a batch is not a flat array of int64")
        _require(1 <= len(batch) <= plan.batch_size, f"{place} step {step} has {len(batch)} rows")
        _require(batch.min() >= 0 and batch.max() < size, f"{place} step {step} has a row out of range")
        _require(len(set(expected[step])) == len(batch), f"{place} step {step} repeats a row")
    rows, offsets = plan.batches(3, len(plan) - 2)
    _require(
        [part.tolist() for part in np.split(rows, offsets[1:-1])] == expected[3:-2],
        f"{place} batches() differs from batch()",
    )
    _require(size < 100 or batches(2) != expected, f"{place} another seed gave the same batches")
    if plan.steering:
        _require(_followed(plan, resumes=True) == _followed(plan, resumes=False), f"{place} it does not resume exactly")


def _followed(plan: Plan, *, resumes: bool) -> list[Any]:
    """Each step's rows and weights, for a made-up student."""
    from tdcl.training.revisions import Follower

    follower, rng, steps = Follower(plan), np.random.default_rng(0), []
    for step in range(len(plan)):
        rows, weights = follower.take(step)
        _require(len(rows) > 0 and rows.min() >= 0 and rows.max() < plan.num_examples, f"step {step} has bad rows")
        steps.append((rows.tolist(), None if weights is None else weights.tolist()))
        if follower.reacts:
            follower.add_step(rng.random(), rows, rng.random(len(rows)))
        if step % 3 == 2:
            follower.add_evaluation(step + 1, rng.random())
        if resumes:
            state, follower = follower.state_dict(), Follower(plan)
            follower.load_state_dict(state)
    return steps


def check_difficulty(name: str, **options: Any) -> None:
    """Checks that the difficulty gives every example one finite number, and the same one each time."""
    kind = DIFFICULTIES.find(name)
    check_needs(kind)
    metric = kind(build(kind.Config, options))

    def score() -> np.ndarray:
        return with_difficulty(Scores(ids=[str(row) for row in range(30)]), metric, _evidence(kind, 30))[name]

    values = score()
    _require(np.isfinite(values).all(), f"{name} gave a score that is not finite")
    _require(np.array_equal(values, score()), f"{name} gave other scores the second time")
    if kind.is_count:
        levels = metric.levels(_evidence(kind, 30)) or np.inf
        _require(
            np.all((values >= 0) & (values < levels) & (values % 1 == 0)),
            f"{name} is a count, but not from 0 to levels - 1",
        )


def _evidence(kind: Any, size: int) -> Any:
    rng = np.random.default_rng(0)
    gold, lengths, names = np.arange(size) % 3, rng.integers(2, 9, size), ["a", "b", "c"]
    logits = list(rng.normal(size=(4, size, 3)).astype(np.float32))
    ids = rng.integers(0, 50, lengths.sum()).astype(np.int32)
    signals = {name: rng.random((4, size)) for name in set(kind.reads).difference(readable_from(["logits"]))}
    examples = Examples(
        texts=["word, " * length for length in lengths], labels=gold, label_names=names, groups=_groups(size)
    )
    return {
        "dynamics": Dynamics(
            ids=examples.ids, gold=gold, label_names=names, logits=logits, signals=signals, groups=examples.groups
        ),
        "examples": examples,
        "tokens": Tokens(ids, None, offsets_of(lengths), np.arange(size + 1), 0),
        "shards": np.where(np.arange(3)[:, None] == gold, np.nan, rng.integers(0, 2, (3, size))),
        "language-model": rng.random(size) * 5,
        "masked-model": rng.random((size, 2)) * 5,
        "embeddings": Embeddings(rng.normal(size=(size, 8)).astype(np.float32), examples),
        "column": rng.integers(0, 4, size).astype(float),
        "responses": 0.1 + rng.random((2, size)),
    }[kind.needs]


def check_task(name: str, **options: Any) -> None:
    """Checks that the task loads the same well-formed data each time."""
    (_, splits), (_, reloaded) = (resolve({"task": name, **options}) for _ in range(2))
    first, second = ([side.train, side.dev, *side.tests.values()] for side in (splits, reloaded))
    for examples, again in zip(first, second, strict=True):
        texts = (text for row in range(len(examples)) for text in examples.content(row))
        _require(all(isinstance(text, str) and text.strip() for text in texts), f"{examples.source} has an empty text")
        _require((examples.choices is None) == (first[0].choices is None), f"{examples.source} is another kind of task")
        _require(
            (examples.ids, examples.fingerprint) == (again.ids, again.fingerprint),
            f"{examples.source} changed between loads",
        )
    _require(first[0].labels is None or first[0].num_outputs >= 2, f"{name} has fewer than two classes")


def check_metric(name: str, **options: Any) -> None:
    """Checks that the metric is a finite number, ignores the order of rows, and prefers right answers to wrong."""
    kind = METRICS.find(name)
    metric, rng = kind(build(kind.Config, options)), np.random.default_rng(0)
    _require(kind.best in ("high", "low"), f'{name} must set best to "high" or "low"')
    gold, ids = np.arange(60) % 3, list(map(str, range(60)))

    def predictions(skill: float) -> Predictions:
        guesses = np.where(rng.random(60) < 1 / (1 + skill), rng.integers(0, 3, 60), gold)
        if "tags" in kind.reads:
            tags = [["O", "B-a"], ["B-b", "I-b"], ["B-a", "O"]]
            return Taggings.of(ids, [tags[guess] for guess in guesses], [tags[label] for label in gold])
        if {"losses", "text"}.intersection(kind.reads):
            written, due = (as_objects(list(map(str, labels))) for labels in (guesses, gold))
            return Responses(
                ids=ids, predicted=written, gold=due, losses=rng.random(60) / skill, tokens=gold.astype(float) + 1
            )
        if set(kind.reads).isdisjoint(["answers", "classes", "class-counts", "probabilities"]):
            return Predictions(ids=ids, predicted=gold + rng.normal(size=60) / skill, gold=gold.astype(float))
        probabilities = softmax(rng.normal(size=(60, 3)) + skill * np.eye(3)[gold])
        answers = {"predicted": probabilities.argmax(axis=1), "probability": probabilities.max(axis=1)}
        return Predictions(ids=ids, gold=gold, names=["a", "b", "c"], probabilities=probabilities, **answers)

    weak, strong = predictions(0.3), predictions(8)
    value, per_example = metric.compute(weak), metric.per_example(weak)
    _require(np.isfinite(value), f"{name} is not a finite number")
    _require(
        np.isclose(metric.compute(weak.take(rng.permutation(60))), value), f"{name} depends on the order of the rows"
    )
    _require((metric.compute(strong) > value) == (kind.best == "high"), f"{name} prefers worse predictions")
    _require(per_example is None or np.isclose(np.mean(per_example), value), f"{name} is not the mean of per_example")


def check_objective(name: str, **options: Any) -> None:
    """Checks one batch through a model. `options` are those of `tdcl.train`, with a small `model` and some data."""
    import torch

    from tdcl.models.fast.families import make_network

    job, splits = resolve({"task": "custom", **options, "objective": name})
    examples = splits.train.take(range(min(8, len(splits.train))))
    goal, pretrained = job.goal, Context("cpu").pretrained(job)
    objective, rows = goal.objective, np.arange(len(examples))
    data, model = pretrained.encode(examples), pretrained.take(examples)
    network = make_network(model, objective, data.tokens.ids, fast=job.training.fast_path).eval()

    def losses_of(part: Any) -> Any:
        batch = network.collate(data, part)
        return objective.loss(network(batch), batch.targets)

    batch, losses = network.collate(data, rows), losses_of(rows)
    _require(
        losses.shape == (len(rows),) and losses.isfinite().all(), f"{name} must give one finite loss for each example"
    )
    _require(losses.requires_grad, f"the loss of {name} has no gradient")
    alone = torch.cat([losses_of(rows[row : row + 1]) for row in rows])
    _require(torch.allclose(losses, alone, atol=1e-4), f"in {name}, an example's loss depends on its batch")
    outputs = network(batch).detach()
    signals = objective.observe(outputs, batch.targets)
    _require(set(signals) == set(objective.signals), f"{name} observes other signals than it declares")
    for signal, values in signals.items():
        _require(len(values) == len(rows) and values.ndim == 1 + (signal == "logits"), f"{name} misshapes {signal}")
    predictions = objective.predict(outputs.numpy(), examples)
    _require(
        len(predictions) == len(rows) and predictions.gold is not None,
        f"{name} must predict each example, beside its label",
    )
    _require(np.isfinite(goal.best_metric.compute(predictions)), f"{goal.best_metric.name} is not finite for {name}")
    unlabelled = replace(data, examples=replace(examples, labels=None, targets=None))
    _require(
        torch.equal(network(network.collate(unlabelled, rows)), outputs), f"the outputs of {name} depend on the labels"
    )


def check_recipe(name: str, **options: Any) -> None:
    """Checks that the stages are in order, end with a model, and are the same each time. It trains nothing."""
    job, splits = resolve({"task": "demo", **options, "recipe": name})

    def outline() -> list[Any]:
        stages = stages_of(job, splits)
        return [(stage.name, stage.inputs, isinstance(stage, RunStage) and stage.describe()) for stage in stages]

    try:
        _require(outline() == outline(), f"{name} gave other stages the second time")
    except UserError as error:
        raise AssertionError(str(error)) from error
