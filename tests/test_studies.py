"""Studies, their controls and their reports."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from helpers import snapshot, tickets, timeless_log
from matplotlib.figure import Figure

from tdcl.config.fields import as_flags
from tdcl.errors import UserError
from tdcl.reporting.comparison import summarise
from tdcl.reporting.curves import learning_curves
from tdcl.runs.study import Study
from tdcl.studies.controls import design_study
from tdcl.tables.export import write_table
from tdcl_cli.study import main

CHEAP = "annealvar --teacher-epochs 2"
ARMS = ["comp", CHEAP, "compvar --teacher-epochs 2", "anneal:cross-review"]


@pytest.fixture(scope="module")
def first_seed(small, tmp_path_factory):
    """A finished study of one seed, which tests must leave as it is."""
    folder = tmp_path_factory.mktemp("study")
    assert main(as_flags(small | {"schedulers": ["comp", CHEAP], "seeds": 1, "save_dir": folder})) == 0
    return folder


@pytest.fixture(scope="module")
def grown(small, first_seed, tmp_path_factory):
    """A copy of it, with more arms and a second seed."""
    folder = shutil.copytree(first_seed, tmp_path_factory.mktemp("grown") / "topics")
    assert main(as_flags(small | {"schedulers": ARMS, "seeds": [1, 2], "num_shards": 2, "save_dir": folder})) == 0
    return folder


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    """They take longer than the training. The studies above, which are made before this applies, have theirs."""
    monkeypatch.setattr(Figure, "savefig", lambda _, path, **__: path.touch())


def arms_in(folder):
    return json.loads(Path(folder, "summary.json").read_text())["arms"]


def test_a_study_shares_teachers_and_accepts_more_arms_and_seeds(cli, small, first_seed, grown):
    assert "One seed proves nothing" in (first_seed / "report.html").read_text()
    assert sorted(snapshot(grown / "random/seed-1").values()) == sorted(snapshot(first_seed / "random/seed-1").values())
    assert not list(grown.rglob("teacher")) and len(list((grown / "teachers").iterdir())) == 2 * (1 + 2)
    summary = arms_in(grown)
    assert list(summary) == ["random", *ARMS] and {arm["total_steps"] for arm in summary.values()} == {12}
    assert Study.open(grown).run(CHEAP, 1).results["baseline"] is None
    assert "--lr was 0.003, now 0.1" in cli("study", status=2, **small | {"lr": 0.1, "save_dir": grown}).err


def test_the_summary_and_the_tables_have_the_runs_figures(cli, grown):
    study, figures = Study.open(grown), arms_in(grown)["comp"]
    ours, theirs = ([study.run(arm, seed).results for seed in (1, 2)] for arm in ("comp", "random"))
    scores, baseline = (np.array([run["test"]["test"]["accuracy"] for run in side]) for side in (ours, theirs))
    assert figures["accuracy"]["test"]["std"] == pytest.approx(scores.std(ddof=1))
    assert figures["difference"]["test"]["mean"] == pytest.approx(np.mean(scores - baseline))
    ratios = [a["best_step"] / b["best_step"] for a, b in zip(ours, theirs, strict=True)]
    assert figures["time_ratio"]["min"] == min(ratios)

    assert "95% interval" in cli("report", grown, "-o", "again").out and arms_in("again") == arms_in(grown)
    made = {path.name for path in (grown / "report").iterdir() if path.stat().st_size}
    assert {"accuracy.md", "time.csv", "differences.tex", "data-map.pdf", "data-map.png", "learning-curves.png"} <= made
    for read, suffix in ((pandas.read_csv, "csv"), (pandas.read_excel, "xlsx")):
        tables = {path.stem: read(path, index_col=0) for path in (grown / "report").glob(f"*.{suffix}")}
        spread = tables["accuracy"].loc["test", ["comp", "comp std"]]
        assert spread.tolist() == pytest.approx([100 * scores.mean(), 100 * scores.std(ddof=1)])
        gap, expected = tables["differences"].loc["comp", ["95% interval low", "p"]], figures["difference"]["test"]
        assert gap.tolist() == pytest.approx([100 * expected["low"], expected["p_adjusted"]])
        words = {name for table in tables.values() for name in table.select_dtypes(exclude="number")}
        assert words == {"on", "predicted as", "text", "label", "prediction"}


def test_the_star_is_at_the_tables_step(grown):
    arms = Study.open(grown).finished()
    panels = learning_curves(arms, summarise(arms), "").axes
    stars = [line.get_xdata()[0] for panel in panels for line in panel.lines if line.get_marker() == "*"]
    steps = pandas.read_csv(grown / "report/time.csv")["reaches random's best at step"].dropna()
    assert stars and stars == steps.tolist()


def test_printed_commands_make_the_same_study(cli, small, first_seed):
    commands = cli("study", "--print-commands", schedulers=["comp", CHEAP], seeds=1, save_dir="cluster", **small).out
    *others, last = (shlex.split(command)[1:] for command in commands.splitlines())
    assert len(others) == 2 and not list(Path("cluster").rglob("config.json"))
    for words in others:
        cli("train", *words)
    assert f"not counted: {CHEAP} (seed 1)" in cli("report", "cluster").out
    cli("train", *last)
    for arm in ("random", "comp", CHEAP):
        printed, local = (timeless_log(Study(folder).run(arm, 1).path) for folder in (Path("cluster"), first_seed))
        assert printed == local


def test_a_common_order_is_for_the_arms_that_have_one(small):
    arms = {"comp": {"scheduler": "comp"}, "auto": {"scheduler": "auto"}, "fast": {"scheduler": "random", "lr": 0.1}}
    entries = design_study(small | {"order": "hard-first"}, arms, [1]).entries
    assert [entry.arm for entry in entries if entry.job.curriculum.order == "hard-first"] == ["comp", "auto"]
    with pytest.raises(UserError, match="--order hard-first rearranges a ranking"):
        design_study(small | {"order": "hard-first"}, {"fast": arms["fast"]}, [1])


def test_one_arm_may_rank_by_a_column(cli, uneven):
    rows = tickets(0)
    write_table(Path("rows.csv"), rows | {"hard": list(map(len, rows["text"]))})
    arm = "comp --difficulty-column hard --easy low"
    cli("study", schedulers=arm, seeds=1, save_dir="study", **uneven | {"train_file": "rows.csv", "epochs": 1})
    scores = Study.open(Path("study")).run(arm, 1).scores
    assert scores["difficulty-column"].tolist() == list(map(len, rows["text"]))


def test_controls_are_added_once_and_the_short_one_keeps_its_budget(cli, small):
    options = small | {"schedulers": ["comp"], "controls": True, "save_dir": "study"}
    cli("study", seeds=[1], **options)
    summary = arms_in("study")
    steps = summary["comp"]["race"]["steps"][0] or int(summary["comp"]["best_step"]["mean"])
    arms = ["comp", "comp --order random", "comp --order hard-first", f"random --max-steps {steps}"]
    assert list(summary) == ["random", *arms, "random --max-steps 24"]
    assert summary[arms[-1]]["total_steps"] == steps < 12
    assert summary["comp"]["control"]["baseline"] == "random --max-steps 24"

    ending = cli("study", seeds=[1, 2], **options).out.splitlines()[-4:]
    assert [text.partition(": ")[0] for text in ending] == arms
    study = Study.open(Path("study"))
    assert study.run(arms[2], 2).config["options"]["order"] == "hard-first" and len(study.finished()[arms[-1]]) == 2


def test_arms_are_compared_on_each_ones_worst_group_and_on_later_tests(cli, uneven):
    rows = tickets(1, (90, 70, 4)) | {"shop": ["a", "b"] * 80 + ["tiny"] * 4}
    write_table(Path("rows.csv"), rows)
    write_table(
        Path("later.csv"), {"text": rows["text"], "label": ["food" if it == "food" else "rest" for it in rows["label"]]}
    )
    options = uneven | {f"{split}_file": "rows.csv" for split in ("train", "dev", "test")} | {"epochs": 1}
    options |= {"group_column": "shop", "best_metric": "worst-group", "schedulers": "even-groups", "save_dir": "study"}
    cli("study", seeds=[1, 2], **options)
    cli("evaluate", "study", test_file="later.csv", label_map=[f"{it}=rest" for it in set(rows["label"]) - {"food"}])
    out = cli("study", seeds=[1, 2, 3], **options).out
    assert "not counted there: random (seed 3), even-groups (seed 3)" in out and "On all rows, " in out

    def scores(arm, name):
        """[seed, (the worst group, all rows)]"""
        tables = [pandas.DataFrame(run.predictions(name)) for run in runs[arm].values() if name in run.outcome.tests]
        groups = [
            it.query("group != 'tiny'").groupby("group") if "group" in it else it.assign(g=0).groupby("g")
            for it in tables
        ]
        return np.array(
            [[by["correct"].mean().min(), it["correct"].mean()] for by, it in zip(groups, tables, strict=True)]
        )

    runs, arm = Study.open(Path("study")).finished(), arms_in("study")["even-groups"]
    gains = {name: (scores("even-groups", name) - scores("random", name)).mean(axis=0) for name in ("test", "later")}
    gaps = [arm["difference"]["test"], arm["all_rows"]["test"], arm["difference"]["later"], arm["worst_cell"]["test"]]
    assert [gap["mean"] for gap in gaps[:3]] == pytest.approx([*gains["test"], gains["later"][1]])
    assert [arm["paired_seeds"][name] for name in arm["verdicts"]] == [[1, 2, 3], [1, 2]]
    least = min(gaps, key=lambda gap: gap["p_value"])
    assert least["p_adjusted"] == pytest.approx(min(1, 4 * least["p_value"]))

    table = pandas.read_csv("study/report/tests.csv", index_col="on")
    assert table.loc["later", "random"] == pytest.approx(100 * scores("random", "later")[:, 1].mean())
    groups = pandas.read_csv("study/report/groups.csv")
    assert groups["note"].fillna("").tolist() == ["worst", "", "too small to judge"] and groups["rows"].tolist() == [
        80,
        80,
        4,
    ]


def test_one_table_spans_several_studies(cli, grown, job_of):
    cli("study", "--schedulers", "comp", "skip-learnt", "--seeds", 1, **job_of("regression"), save_dir="numbers")
    cli("report", grown, "numbers", "-o", "both")
    table = pandas.read_csv("both/report/scores.csv", index_col="arm")
    assert list(table.index) == ["random", *ARMS, "skip-learnt"] and set(table.dtypes.astype(str)) == {"float64"}
    comp = arms_in(grown)["comp"]
    mean, ratio = 100 * comp["accuracy"]["test"]["mean"], comp["time_ratio"]["mean"]
    assert table.loc["comp", "topics, accuracy (%)"] == pytest.approx(mean)
    assert table.loc["comp", "topics, accuracy (%) time ratio"] == pytest.approx(ratio)
    assert re.search(rf"comp \| {mean:.2f} ± .* \({ratio:.2f}\)", Path("both/report/scores.md").read_text())
    assert table.loc["skip-learnt"].notna().tolist()[:5] == [False] * 4 + [True]
    assert "randomisation test" in cli("report", grown, "--randomisation-test", "-o", "shuffled").out
    assert "Spearman" in Path("both/report.html").read_text()


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ("comp --epochs 9", "would take 36 steps"),
        ("comp --data-seed 3", "must share their data"),
        ("comp --seed 3", "the study sets"),
        ("comp --nothing", "In the arm .* unknown flag"),
        ("compp", "Did you mean"),
    ],
)
def test_arms_must_be_comparable(cli, small, arm, message):
    assert re.search(message, cli("study", status=2, schedulers=[arm], **small).err)
    assert not Path("runs").exists()


def test_translations_do_not_count_as_more_evidence(cli, tiny):
    def differences(name, languages):
        Path(name).mkdir()
        rows = "".join(f"rain {n}\tsnow {n * n}\t{label}\n" for n, label in enumerate(["neutral", "entailment"] * 20))
        for file in ("train-en", "dev-en", *(f"test-{code}" for code in languages)):
            Path(name, f"{file}.tsv").write_text(rows)
        cli(
            "study",
            task="xnli",
            data=name,
            model=tiny(),
            lr=0.01,
            epochs=2,
            schedulers="comp",
            seeds=[1, 2],
            save_dir=f"{name}-study",
        )
        return arms_in(f"{name}-study")["comp"]["difference"]

    alone, three = differences("one", ["en"])["en"], differences("three", ["en", "de", "fr"])["mean of en, de, fr"]
    assert alone["high"] > alone["low"] and three == pytest.approx(alone)


def test_an_arm_is_compared_with_random_order_at_its_own_settings(cli, small):
    arms = ["comp --lr 1e-9", "anneal:length"]
    out = cli("study", schedulers=arms, seeds=1, save_dir="study", **small).out
    summary, study = arms_in("study"), Study.open(Path("study"))
    assert [summary[arm]["baseline"] for arm in arms] == ["random --lr 1e-09", "random"]
    assert f"{arms[0]}: inconclusive against random --lr 1e-09 (+0.00" in out and not Path("study/teachers").exists()
    assert (
        study.run(arms[1], 1).results["seconds"]["teacher"] == 0 < study.run(arms[0], 1).results["seconds"]["teacher"]
    )

    shutil.rmtree(study.run("random --lr 1e-09", 1).path)
    assert "The two also differ in --lr" in cli("report", "study").out


def test_after_the_printed_teachers_no_student_trains_one(cli, small):
    arms = ["comp --teacher-probe", "anneal --teacher-probe", CHEAP, "compvar:cross-review"]
    options = small | {"schedulers": arms, "seeds": 1, "num_shards": 2, "save_dir": "study"}
    teachers, students = (
        cli("study", print_commands=which, **options).out.splitlines() for which in ("teachers", "students")
    )
    assert (len(teachers), len(students)) == (4, 4)
    for command in reversed(teachers):
        cli("train", *shlex.split(command)[1:])
    before = snapshot("study/teachers")
    for command in students:
        cli("train", *shlex.split(command)[1:])
    assert snapshot("study/teachers") == before and len(list(Path("study/teachers").iterdir())) == 4
