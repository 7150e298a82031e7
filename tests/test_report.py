"""The report's page in a real browser, its tables, and the comparison of runs."""

import csv
import json
import re
import shlex
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
from helpers import ROOT, tickets
from matplotlib.figure import Figure
from scipy import stats
from sklearn.metrics import f1_score

import tdcl
from tdcl.metrics.acceptance import Curve
from tdcl.metrics.display import with_unit
from tdcl.metrics.judge import LANGUAGE, SplitResult
from tdcl.reporting.comparison import summarise
from tdcl.reporting.coverage import Accepting
from tdcl.reporting.curves import learning_curves
from tdcl.reporting.run_summary import evaluation_summary, run_summary
from tdcl.reporting.split_tables import GROUPS_ON_PAGE
from tdcl.reporting.tables import TextTable
from tdcl.runs.records import MetricRecord
from tdcl.tables.export import write_table

SCREEN = {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def visit():
    browser_path = shutil.which("chromium") or shutil.which("google-chrome")
    if browser_path is None:
        pytest.skip("no Chromium")
    from playwright.sync_api import sync_playwright

    problems = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page(offline=True, viewport=SCREEN)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("requestfailed", lambda request: problems.append(request.url))
        yield lambda path: page.goto(Path(path).resolve().as_uri()) and page
    assert not problems


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """They take longer than the training."""
    monkeypatch.setattr(Figure, "savefig", lambda _, path, **__: path.touch())


def cells(page, table):
    return [row.locator("td").all_inner_texts() for row in page.locator(f"#{table} tbody tr").all()]


def test_the_page_works_offline_and_shows_text_as_text(cli, tiny, visit):
    texts = [f'{n} </script><img src=x onerror=window.ran=1> &amp; "$x$"' for n in range(12)]
    table = {"text": texts, "label": ["<i>yes", "$no$"] * 6}
    tdcl.train(table, dev=table, scheduler="comp", model=tiny(), lr=0.01, epochs=3, save_dir="run")
    assert tdcl.Run("run").config["options"]["train_file"] == "<dict>"
    cli("report", "run")
    page = visit("run/report.html")
    page.locator("#data-map .point").first.hover(force=True)
    shown = page.locator("#data-map .hovertext").text_content()
    row = int(re.search(r"\(id (\d+)\)", shown)[1])
    assert shown == f"{table['label'][row]} (id {row}){texts[row]}"
    assert {row[0] for row in cells(page, "classes")} == set(table["label"]) and page.evaluate("window.ran") is None


def test_the_page_has_what_a_classifiers_owner_needs(cli, uneven, visit):
    wrong = tickets(2)
    wrong["label"][:30] = wrong["label"][30:60]
    run = tdcl.train(scheduler="auto", save_dir="run", **uneven | {"test_file": wrong})
    assert "whether the order helped" not in run_summary(run) and run.config["recipe"]["scheduler"] == "random"
    cli("report", "run")
    page, answers = visit("run/report.html"), run.predictions("test")
    scores = sorted(100 * figures["f1"] for figures in run.results["test"]["test"]["per_class"].values())
    assert [float(row[-1]) for row in cells(page, "classes")] == pytest.approx(scores, abs=0.01)
    errors = Counter(pair for pair in zip(answers["label"], answers["prediction"], strict=True) if len(set(pair)) > 1)
    assert [int(row[2]) for row in cells(page, "confusions")] == sorted(errors.values(), reverse=True)
    row, _, text, label, _, _ = cells(page, "mistakes")[0]
    assert (text, label) == (wrong["text"][int(row)], wrong["label"][int(row)])
    assert page.locator(".choice li").all_inner_texts() == run.config["reasons"]
    assert all(
        page.locator(f"#{name} td.text").first.bounding_box()["width"] > 350 for name in ("suspects", "mistakes")
    )


def test_the_first_screen_says_whether_the_model_is_good_enough(cli, uneven, visit):
    rows = tickets(2, (250, 150, 4))
    channels = ["=<b>chat"] * 100 + [""] * 50 + [f"shop {n}" for n in range(254)]
    rows["label"][100:120] = rows["label"][120:140]
    files = {"train_file": tickets(0) | {"channel": ["a"] * 124}, "dev_file": rows | {"channel": channels}}
    options = uneven | files | {"test_file": files["dev_file"], "group_column": "channel", "epochs": 8}
    run = tdcl.train(save_dir="my run", **options)
    cli("report", "my run")
    page, result = visit("my run/report.html"), run.outcome.tests["test"]

    box = page.locator("#overview").bounding_box()
    assert box["y"] + box["height"] < SCREEN["height"] and "baseline" not in page.inner_text("body")
    figures = [result.accuracy, *result.intervals["accuracy"], result.accuracy, result.commonest["accuracy"]]
    assert re.findall(r"[\d.]+\.\d%", page.inner_text("#headline")) == [f"{value:.1%}" for value in figures]
    assert cells(page, "weakest-classes")[0][1] == str(min(Counter(rows["label"]).values()))
    assert [row[:2] for row in cells(page, "weakest-groups")] == [["(blank)", "50"], ["=<b>chat", "100"]]

    command, *words = shlex.split(page.inner_text("#command"))
    write_table(Path("FILE.csv"), {"text": rows["text"]})
    cli("predict", *(word.replace("FILE", "FILE.csv") for word in words))
    asked, share = float(words[words.index("--min-precision") + 1]), pandas.read_csv("OUT.csv")["accepted"].mean()
    assert command == "tdcl-predict" and [f"{asked:.0%}", f"{share:.0%}"] in [it[:2] for it in cells(page, "accepted")]

    table = pandas.read_csv("my run/report/groups.csv").query("on == 'test'")
    assert table["note"].fillna("").tolist() == ["worst", "", *["too small to judge"] * 254]
    assert table["group"][1] == "'=<b>chat" and page.locator("#groups tbody tr").count() == 2 * GROUPS_ON_PAGE


@pytest.mark.parametrize("objective", ["multi-label", "regression", "token-classification", "causal-lm"])
def test_every_objective_has_a_page(cli, job_of, objective):
    run = tdcl.train(save_dir="run", **job_of(objective) | {"epochs": 1})
    cli("report", "run")
    metric = run.record.best_metric
    low, high = (with_unit(end, metric.is_share) for end in run.outcome.tests["test"].intervals[metric.name])
    assert f"95% interval {low} to {high}" in Path("run/report.html").read_text("utf-8")


def test_the_page_says_where_a_promise_from_dev_fails():
    sureness = np.linspace(0.5, 1, 400)
    dev, shifted = (Curve.of(sureness, np.arange(400) % every > 0) for every in (100, 4))
    assert Accepting("test", dev, dev).caveats == []
    assert Accepting("test", shifted, dev).caveats == ["On test it falls short of 95%. Train with dev rows like those."]


def test_dev_stands_in_for_a_test_set_without_labels(cli, uneven):
    run = tdcl.train(save_dir="run", **uneven | {"test_file": {"text": ["a", "b"]}, "epochs": 1})
    cli("report", "run")
    page = Path("run/report.html").read_text("utf-8")
    assert f"{run.outcome.dev.accuracy:.1%}</span> accuracy on dev" in page
    assert "<td>test</td><td>2</td><td>no labels</td>" in page


@pytest.mark.parametrize("folder", ["format-1/auto", "format-2/reviewed"])
def test_an_earlier_versions_run_gets_its_interval_and_commonest_class(cli, folder):
    run = tdcl.Run(ROOT / "tests/stored" / folder)
    cli("report", run.path, "-o", "out")
    table, metric = pandas.read_csv("out/report/tests.csv", index_col=0), run.record.best_metric.name
    row, answers = table.loc["test"], run.predictions("test")
    assert row["95% interval low"] < 100 * run.outcome.tests["test"].metrics[metric] < row["95% interval high"]
    guesses = [Counter(run.scores.labels).most_common(1)[0][0]] * len(answers["label"])
    due = f1_score(answers["label"], guesses, average="macro" if metric == "macro-f1" else "micro")
    assert row["commonest class"] == pytest.approx(100 * due) and table["95% interval low"].notna().all()


def test_the_legend_names_only_what_is_drawn(trained):
    arms = {"random": {1: trained}}
    assert not learning_curves(arms, summarise(arms), "").legends


def test_two_runs_are_compared_row_by_row(cli, uneven, trained):
    after = tdcl.train(save_dir="after", **uneven | {"train_file": tickets(5, (60, 60, 60))})
    out = cli("report", trained.path, "after").out
    figures = json.loads(Path("after/comparison/summary.json").read_text())["runs"]["after"]
    expected = stats.ttest_rel(*(run.predictions("test")["correct"] for run in (after, trained)))
    gap = figures["accuracy"]["test"]
    assert (gap["low"], gap["high"]) == pytest.approx(tuple(expected.confidence_interval()))
    assert figures["macro-f1"]["test"]["mean"] > 0.1 and "another seed" in out

    tdcl.train(save_dir="other", **uneven | {"test_file": tickets(6), "epochs": 1})
    assert "share no labelled test set" in cli("report", "after", "other", status=2).err
    assert "named twice" in cli("report", "after", "./after", status=2).err


def test_a_summary_leads_with_the_result_and_the_next_command(trained):
    result, _, command, *_ = run_summary(trained).splitlines()
    assert result.startswith(f"Result: accuracy {trained.results['test']['test']['accuracy']:.1%} on test")
    assert command.split()[:2] == ["tdcl-predict", str(trained.path)]


@pytest.mark.parametrize(
    ("tested", "means"),
    [
        ("en de fr sw th", ["zero-shot mean", "mean without en"]),
        ("en de fr sw", ["mean without th", "mean without en, th"]),
        ("de fr", ["mean of de, fr"]),
        ("en de", ["mean of en, de"]),
        ("de", []),
    ],
)
def test_a_mean_is_named_for_the_languages_that_it_covers(tested, means):
    tests = {code: SplitResult(examples=9, kind=LANGUAGE, metrics={"accuracy": 0.5}) for code in tested.split()}
    table = evaluation_summary(
        tests, [MetricRecord("accuracy", "high", True)], all_languages=["en", "de", "fr", "sw", "th"]
    )
    assert [line.partition("  ")[0] for line in table.splitlines()[2:]] == [*tests, *means]


def test_each_curve_is_one_metric_and_the_race_is_on_its_own_series(trained):
    def tracked(best_metric):
        lines = [line | {"language_mean": 0.25} for line in trained.log("dev")]
        record = replace(trained.record, best_metric=MetricRecord(best_metric, "high", True))
        return SimpleNamespace(log=lambda _: lines, record=record, outcome=trained.outcome)

    def drawn(panel):
        return list(panel.lines[1].get_ydata()), any(line.get_marker() == "*" for line in panel.lines)

    summary = summarise({"random": {1: trained}, "arm": {1: trained}})
    dev = [100 * line["accuracy"] for line in trained.log("dev")]
    for metric, panels in (("accuracy", [(dev, True), ([25] * len(dev), False)]), ("macro-f1", [(dev, True)])):
        arms = {"random": {1: tracked("accuracy")}, "arm": {1: tracked(metric)}}
        assert list(map(drawn, learning_curves(arms, summary, "").axes)) == panels


def test_p_allows_for_the_number_of_test_sets(cli, uneven):
    files = [uneven["test_file"], shutil.copy(uneven["train_file"], "other.csv")]
    ours, theirs = (tdcl.train(save_dir=str(lr), **uneven | {"test_file": files, "lr": lr}) for lr in (3e-3, 1e-9))
    study = summarise({"random": {1: theirs, 2: theirs}, "arm": {1: ours, 2: ours}}).arms["arm"]["difference"]
    verdict = cli("report", theirs.path, ours.path).out.splitlines()[-1]
    runs = json.loads((ours.path / "comparison/summary.json").read_text())["runs"][str(ours.path)]["accuracy"]
    assert "on test," in verdict and "on other;" in verdict
    for gaps in (map(vars, study.values()), runs.values()):
        (least, adjusted), (most, _) = sorted((gap["p_value"], gap["p_adjusted"]) for gap in gaps)
        assert adjusted == 2 * least and 0 < least <= most


def test_a_report_compares_only_on_the_same_rows_and_shows_what_copies_add(cli, uneven):
    """Another test set of the same name replaces a finished run's, but not its teacher's."""
    options, seen, new = uneven | {"scheduler": "comp", "epochs": 1, "save_dir": "run"}, tickets(0), tickets(7)
    tdcl.train(**options)
    run = tdcl.train(**options | {"test_file": {name: seen[name][:30] + new[name] for name in new}})
    unseen = 100 * np.mean(run.predictions("test")["correct"][30:])
    out = cli("report", "run").out
    assert re.search(rf"^test without copies of training rows +n/a +{unseen:.2f}$", out, re.MULTILINE)
    assert re.search(r"^test +n/a +\d", out, re.MULTILINE) and "the runs share no labelled test set" in out

    teacher = options | {"scheduler": "random", "save_dir": "run/teacher"}
    tdcl.train(**teacher | {"test_file": {name: seen[name][:30] + new[name] for name in new}})
    out = cli("report", "run/teacher", "run").out
    assert f"run: 30 of the 154 test rows are copies of training rows. Without them, it is {unseen:.1f}%." in out


def test_users_text_stays_text_in_tables(tmp_path):
    table = TextTable(["name", "=x"], [[r"\input{a} 5% | <b>_", "1 ± 2"]])
    assert r"\textbackslash{}input\{a\} 5\% \textbar{} \textless{}b\textgreater{}\_ & 1 $\pm$ 2 \\" in table.latex()
    assert r"| \\input{a} 5% \| \<b\>\_ |" in table.markdown()
    table.save(tmp_path / "table")
    assert next(csv.reader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines())) == ["name", "'=x"]


@pytest.mark.parametrize("terminal", [{}, {"COLUMNS": "9", "FORCE_COLOR": "1", "TERM": "dumb"}, {"FORCE_COLOR": "1"}])
def test_a_table_is_aligned_and_whole_on_any_terminal(monkeypatch, terminal):
    for name, value in terminal.items():
        monkeypatch.setenv(name, value)
    rows = [["日本語", "1"], ["[b]:cat:", "22.5"], ["a\n\x1b\u2028", ""]]
    assert TextTable(["name", "[i]"], rows, "[red]A title wider than its table").text().split("\n") == [
        "[red]A title wider than its table",
        "name            [i]",
        "-------------------",
        "日本語            1",
        "[b]:cat:       22.5",
        r"a\n\x1b\u2028",
    ]
    assert TextTable(["name"], [["word " * 999 + "end"]]).text().endswith("word " * 999 + "end")
