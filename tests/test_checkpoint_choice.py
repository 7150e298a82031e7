"""Metrics, the choice of checkpoint, class weights and early stopping."""

import json
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import classifier, load, timeless_log, weights
from sklearn import metrics
from victim import finish, start

import tdcl
from tdcl.metrics import METRICS
from tdcl.metrics.classification import per_class
from tdcl.models.loading import load_tokenizer
from tdcl.reporting.gaps import Answers, gap_between
from tdcl.reporting.run_summary import _help_for_missed_classes
from tdcl.runs.records import MetricRecord
from tdcl.testing import check_metric

SCIKIT = {
    "accuracy": metrics.accuracy_score,
    "macro-f1": lambda *answers: metrics.f1_score(*answers, average="macro"),
    "micro-f1": lambda *answers: metrics.f1_score(*answers, average="micro"),
    "balanced-accuracy": metrics.balanced_accuracy_score,
    "mcc": metrics.matthews_corrcoef,
}


def answers(gold, predicted):
    return tdcl.Predictions(ids=(), gold=np.array(gold), predicted=np.array(predicted), names=list("abcdefghij"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SCIKIT)
def test_metrics_equal_scikit_learns(name):
    check_metric(name)
    rng = np.random.default_rng(0)
    cases = [([0, 0, 1], [0, 0, 0]), ([2, 2], [2, 2]), ([0, 1], [5, 6]), *rng.integers(0, 9, (20, 2, 12))]
    for gold, predicted in cases:
        assert METRICS[name]().compute(answers(gold, predicted)) == pytest.approx(SCIKIT[name](gold, predicted))


def test_each_classs_figures_equal_scikit_learns():
    gold, predicted = np.random.default_rng(0).integers(0, 9, (2, 15))
    ours = [(c.precision, c.recall, c.f1, c.support) for c in per_class(answers(gold, predicted)).values()]
    assert np.allclose(np.transpose(ours), metrics.precision_recall_fscore_support(gold, predicted, zero_division=0))


def test_intervals_of_macro_f1_cover_the_truth():
    rng, metric, shares = np.random.default_rng(0), METRICS["macro-f1"](), 0.7 ** np.arange(10)

    def pair(size):
        gold, luck, guess = rng.choice(10, size, p=shares / shares.sum()), rng.random(size), rng.integers(0, 3, size)
        sides = (np.where(luck + rng.normal(0, 0.2, size) < skill, gold, guess) for skill in (0.8, 0.7))
        return Answers(*(answers(gold, predicted) for predicted in sides))

    ours, theirs = map(metric.compute, pair(1_000_000))
    gaps = [gap_between([[pair(400)]], [np.arange(400)], metric, over_seeds=False) for _ in range(100)]
    assert np.mean([gap.low < ours - theirs < gap.high for gap in gaps]) >= 0.9


def test_a_classifier_reports_macro_f1_and_the_classes_that_it_never_gets_right(cli, uneven, trained):
    table, result = trained.predictions("test"), trained.results["test"]["test"]
    assert result["metrics"] == pytest.approx({k: f(table["label"], table["prediction"]) for k, f in SCIKIT.items()})
    (rare,) = (name for name, figures in result["per_class"].items() if figures["recall"] == 0)
    out = cli("train", save_dir=trained.path, metrics="mcc", **uneven).out
    assert "macro-F1" in out and "MCC" in out and f"never gets 1 of the 3 classes right (4 rows): {rare!r}" in out
    assert f"(4 rows): {rare!r}" in cli("evaluate", trained.path).out


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({}, "Try --class-weights balanced"),
        ({"choice": {"class_weights": "balanced"}}, "Give them more rows"),
        ({"objective": "multi-label"}, "Try --scheduler auto"),
        ({"objective": "multi-label", "choice": {"epochs": 3}}, "Try --best-metric macro-f1"),
    ],
)
def test_the_advice_on_missed_classes_names_only_what_is_untried(trained, changes, advice):
    record = replace(trained.record, best_metric=MetricRecord.of(METRICS["micro-f1"]), **changes)
    assert _help_for_missed_classes(record).startswith(advice)


def test_the_best_metric_chooses_the_checkpoint_and_judges_a_study(cli, uneven):
    options = uneven | {"best_metric": "macro-f1", "class_weights": "balanced"}
    out = cli("study", schedulers="comp", seeds=[1, 2], save_dir="study", **options).out
    ours, theirs = ([tdcl.Run(f"study/{arm}/seed-{seed}") for seed in (1, 2)] for arm in ("comp", "random"))
    best = max(theirs[0].log("dev"), key=lambda line: line["macro-f1"])
    assert theirs[0].results["best_step"] == best["step"]
    assert theirs[0].results["dev"]["metrics"]["macro-f1"] == best["macro-f1"] != best["accuracy"]
    scores = [np.mean([run.results["test"]["test"]["metrics"]["macro-f1"] for run in side]) for side in (ours, theirs)]
    gap = json.loads(Path("study/summary.json").read_text())["arms"]["comp"]["difference"]["test"]
    assert gap["mean"] == pytest.approx(scores[0] - scores[1]) and gap["low"] < gap["high"]
    assert "points of macro-F1 on test" in out and "random's best dev macro-F1" in out


def test_balanced_weights_are_scikit_learns(uneven, tiny, tmp_path):
    from sklearn.utils.class_weight import compute_sample_weight

    options = {"model": tiny("bert", 0.0), "batch_size": 124, "update_freq": 3, "epochs": 1}
    run = tdcl.train(save_dir=tmp_path, class_weights="balanced", **uneven | options)
    train = load(**uneven).train
    inputs = load_tokenizer(options["model"])(list(train.texts), padding=True, return_tensors="pt")
    logits = classifier(options["model"], train.label_names)(**inputs).logits.detach()
    losses = torch.nn.functional.cross_entropy(logits, torch.from_numpy(train.labels), reduction="none").numpy()
    expected = np.mean(losses * compute_sample_weight("balanced", train.labels))
    assert run.log("train")[0]["loss"] == pytest.approx(expected, rel=1e-5) != losses.mean()


def test_patience_stops_at_the_same_step_after_a_kill(uneven, tmp_path):
    options = uneven | {"epochs": 20, "patience": 3, "class_weights": "balanced", "save_interval_updates": 1}
    whole = tdcl.train(save_dir=tmp_path / "whole", **options)
    last = whole.results["total_steps"]
    assert whole.results["stopped_early"] and last == whole.results["best_step"] + 3 * 4
    assert whole.dynamics.num_epochs == last // 8
    options["save_dir"] = tmp_path / "killed"
    assert finish(start(options, tmp_path / "out", at=last - 2, function="update")) == -signal.SIGKILL
    assert timeless_log(tdcl.train(**options).path) == timeless_log(whole.path)
    torch.testing.assert_close(weights(options["save_dir"]), weights(whole.path), rtol=0, atol=0)


def test_patience_waits_for_the_curriculum_and_spares_the_teacher(uneven, tmp_path):
    options = uneven | {"scheduler": "comp", "curriculum_steps": 14, "patience": 1, "lr": 1e-12}
    run = tdcl.train(save_dir=tmp_path, **options)
    assert (run.results["total_steps"], run.dynamics.num_epochs) == (16, 3)
