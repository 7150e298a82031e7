"""The head start for label sets and numbers, and the settings that auto chooses where no probe can teach."""

from functools import cache

import numpy as np
import pytest
import torch
import transformers
from helpers import labelled, timeless_log, weights
from sklearn.linear_model import Ridge

import tdcl
from tdcl.frozen.linear_fit import Problem

each_objective = pytest.mark.parametrize("objective", ["multi-label", "regression"])
_RUINOUS = {"head_start": True, "lr": 10.0, "max_steps": 2}


@pytest.fixture(scope="module")
def started(job_of, tiny, tmp_path_factory):
    """A finished run that kept its start, which tests must leave as it is."""

    @cache
    def run(objective, family):
        options = job_of(objective) | _RUINOUS | {"model": tiny(family)}
        return tdcl.train(**options, save_dir=tmp_path_factory.mktemp(objective))

    return lambda objective, family="bert": run(objective, family)


def _ridge(noise):
    rng = np.random.default_rng(0)
    features, counts = rng.normal(size=(90, 20)).astype(np.float32) / 20**0.5, rng.random(90).astype(np.float32)
    targets = (features.sum(axis=1) + noise * rng.normal(size=90)).astype(np.float32)[:, None]
    return Problem(*map(torch.from_numpy, (features, targets, counts)), lambda a, b: (a - b).square().sum(1) / 2)


def test_the_ridge_is_scikit_learns():
    problem = _ridge(1)
    expected = Ridge(2).fit(*(part.numpy() for part in (problem.features, problem.targets, problem.weights)))
    assert np.allclose(problem.solve(2).weight, expected.coef_, atol=0.01)


def test_noisier_labels_get_a_higher_penalty():
    clean, noisy = (_ridge(noise).best_penalty(np.arange(90) % 3, on_others=0) for noise in (0.01, 5))
    assert clean < 0.02 and noisy > 1


def _plain_outputs(run, texts):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(run.path / "best")
    inputs = transformers.AutoTokenizer.from_pretrained(run.path / "best")(texts, padding=True, return_tensors="pt")
    return model(**inputs).logits.detach().numpy()


@pytest.mark.parametrize("family", ["bert", "gpt2", "llama"])
def test_a_start_for_label_sets_is_kept_with_its_thresholds_built_in(started, family):
    run = started("multi-label", family)
    outputs, names = _plain_outputs(run, labelled("multi-label", 2)["text"]), np.array(run.record.label_names)
    assert run.outcome.best_step == 0
    assert [names[row >= 0].tolist() for row in outputs] == list(run.predictions("test")["prediction"])


@pytest.mark.parametrize(
    ("family", "offset", "flags"),
    [("distilbert", 1e5, {}), ("gpt2", 0, {}), ("llama", -1990, {}), ("bert", 0, {"lora_rank": 2})],
)
def test_a_start_for_numbers_is_kept_in_the_labels_unit(job_of, tiny, tmp_path, family, offset, flags):
    rows = labelled("regression")
    rows["label"] = [label + offset for label in rows["label"]]
    options = {"model": tiny(family), "train_file": rows, "dev_file": rows, "test_file": rows, **flags}
    run = tdcl.train(**job_of("regression") | _RUINOUS | options, save_dir=tmp_path)
    errors = _plain_outputs(run, rows["text"])[:, 0] - np.array(rows["label"])
    assert run.outcome.best_step == 0 and abs(errors.mean()) < 0.4 and errors.std() < 0.9 * np.std(rows["label"])
    assert np.mean(errors**2) ** 0.5 == pytest.approx(run.outcome.dev.metrics["rmse"], abs=0.02)


@each_objective
def test_the_start_learns_the_labels(started, objective):
    run = started(objective)
    assert run.outcome.tests["test"].metrics[run.record.best_metric.name] > 0.85


@each_objective
def test_a_trained_head_is_built_on(started, job_of, tmp_path, objective):
    """Eight rows could not teach a new head as much."""
    old = started(objective)
    new = tdcl.train(
        **job_of(objective) | _RUINOUS | {"model": old.path / "best"}, max_train_examples=8, save_dir=tmp_path
    )
    metric = old.record.best_metric.name
    assert new.outcome.tests["test"].metrics[metric] > old.outcome.tests["test"].metrics[metric] - 0.05


@each_objective
@pytest.mark.parametrize("shrink", [None, 0.5])
def test_a_head_start_resumes_exactly(job_of, interrupted, tmp_path, objective, shrink):
    options = job_of(objective) | {"head_start": True, "head_shrink": shrink, "epochs": 1}
    whole, stopped = tmp_path / "a", tmp_path / "b"
    tdcl.train(**options, save_dir=whole)
    interrupted(1, **options, save_dir=stopped)
    tdcl.train(**options, save_dir=stopped)
    assert timeless_log(whole) == timeless_log(stopped)
    assert all(torch.equal(tensor, weights(stopped)[name]) for name, tensor in weights(whole).items())


@each_objective
def test_a_start_is_fitted_to_guesses_too(started, job_of, tmp_path, objective):
    teacher, pool = started(objective), {"text": labelled(objective, 3)["text"]}
    options = job_of(objective) | _RUINOUS | {"distil_from": teacher.path, "unlabelled": pool, "lr": 1e-9}
    run = tdcl.train(**options, save_dir=tmp_path)
    assert run.outcome.tests["test"].metrics[run.record.best_metric.name] > 0.8


def _flags_of_auto(cli, job_of, objective, **changes):
    options = {
        name: value for name, value in job_of(objective).items() if name not in ("epochs", "lr", "eval_interval")
    }
    plan = cli("plan", **options | {"scheduler": "auto", "batch_size": 2} | changes).out
    return plan.partition("auto chose")[2].split("\n")[0]


@pytest.mark.parametrize(
    ("objective", "has_start", "budget"),
    [
        ("multi-label", True, "--epochs 5"),
        ("regression", True, "--max-steps 85"),
        ("token-classification", False, "--epochs 18"),
        ("causal-lm", False, None),
    ],
)
def test_auto_gives_a_small_file_a_start_and_enough_steps(cli, job_of, objective, has_start, budget):
    flags = _flags_of_auto(cli, job_of, objective)
    assert ("--head-start" in flags) == has_start and ("--lr" in flags) == bool(budget)
    assert budget in flags if budget else "--epochs" not in flags
    assert ("--head-shrink 0.2" in flags) == ("--eval-interval 85" in flags) == (objective == "regression")


@pytest.mark.parametrize("own", [{"max_steps": 3}, {"lr": 1e-7}, {"eval_interval": 1}, {"head_start": False}])
def test_auto_shrinks_no_head_that_might_be_kept_before_it_has_grown_back(cli, job_of, own):
    assert "--head-shrink" not in _flags_of_auto(cli, job_of, "regression", **own)


def test_a_start_is_judged_and_kept_at_its_full_size(started, job_of, tmp_path):
    run = tdcl.train(**job_of("regression") | _RUINOUS, head_shrink=0.2, save_dir=tmp_path)
    assert run.outcome.dev.metrics == started("regression").outcome.dev.metrics


def test_training_begins_from_answers_that_are_shrunk_towards_the_mean(job_of, tmp_path):
    rows = labelled("regression")
    options = job_of("regression") | {"train_file": rows, "dev_file": rows, "head_start": True, "best_metric": "rmse"}
    run = tdcl.train(**options | {"lr": 1e-12, "max_steps": 1}, head_shrink=1e-3, save_dir=tmp_path)
    start, shrunk = (line["rmse"] / np.std(rows["label"]) for line in run.log("dev"))
    assert start < 0.9 and shrunk == pytest.approx(1, abs=0.01)


def test_only_a_head_start_can_be_shrunk(cli, job_of):
    assert "Add --head-start" in cli("train", **job_of("regression"), head_shrink=0.5, status=2).err


def test_a_head_whose_weights_hold_the_labels_mean_is_not_shrunk(cli, job_of, tiny, tmp_path):
    options = job_of("multi-label") | {"model": tiny("llama"), "head_start": True, "save_dir": tmp_path}
    assert "needs a bias" in cli("train", **options, head_shrink=0.5, status=2).err
