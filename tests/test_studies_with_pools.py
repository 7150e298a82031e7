"""Arms that learn guessed labels, their controls, and what is said of such runs."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import foreign, tickets, timeless_log
from matplotlib.figure import Figure

import tdcl
from tdcl.config.fields import as_flags
from tdcl.reporting.run_summary import run_summary
from tdcl.reporting.statistics import Difference
from tdcl.reporting.verdict import outcome, verdicts
from tdcl.runs.records import MetricRecord
from tdcl.runs.study import Study
from tdcl.studies.controls import design_study
from tdcl.tables.export import write_table
from tdcl_cli.study import main

POOLED, CONTROL = "auto --unlabelled", "auto --max-steps 20"


@pytest.fixture(scope="module", autouse=True)
def no_pictures():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "savefig", lambda _, path, **__: path.touch())
        yield


@pytest.fixture(scope="module")
def options(uneven, tmp_path_factory):
    """The pool is the training file's rows with a blank label."""
    path, rows = tmp_path_factory.mktemp("blanks") / "train.csv", tickets(0)
    write_table(path, {"text": rows["text"] + foreign(0, 120), "label": rows["label"] + [""] * 120})
    return uneven | {"train_file": path, "epochs": 1, "seeds": 1}


@pytest.fixture(scope="module")
def study(options, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    assert main(as_flags(options | {"schedulers": "auto", "unlabelled": (), "rounds": 1, "save_dir": folder})) == 0
    return Study.open(folder)


def arms_in(folder):
    return json.loads(Path(folder, "summary.json").read_text())["arms"]


def test_a_pool_is_judged_against_its_arm_without_it_and_a_control_as_long(study):
    arms, (run, teacher, control) = arms_in(study.path), (study.run(arm, 1) for arm in (POOLED, "auto", CONTROL))
    assert set(arms) == {"random", "random --recipe tuned", "auto", POOLED, CONTROL}
    assert (arms[POOLED]["baseline"], arms[POOLED]["control"]["baseline"]) == ("auto", CONTROL)
    assert arms[POOLED]["total_steps"] == control.outcome.total_steps == teacher.outcome.total_steps + 12
    assert control.record.choice == teacher.record.choice and control.record.data == teacher.record.data
    assert run.baseline.path.samefile(teacher.path) and run.seconds.teacher > teacher.seconds.total
    assert arms[POOLED].keys().isdisjoint({"race", "time_ratio", "best_step"})
    ours, theirs = (it.outcome.tests["test"].metrics["accuracy"] for it in (run, control))
    assert arms[POOLED]["control"]["difference"]["test"]["mean"] == pytest.approx(ours - theirs)


def test_printed_commands_make_the_same_runs_in_two_rounds(cli, options, study):
    for last in ("this command again", "tdcl-report cluster"):
        for which in ("teachers", "students"):
            arms = ["auto", "auto --unlabelled --rounds 1"]
            printed = cli("study", print_commands=which, schedulers=arms, save_dir="cluster", **options)
            assert last in printed.err and ("--unlabelled" in printed.out) == (which == "students")
            for command in printed.out.splitlines():
                cli("train", *shlex.split(command)[1:])
    for ours, theirs in ((arms[1], POOLED), (CONTROL, CONTROL)):
        assert timeless_log(Study(Path("cluster")).run(ours, 1).path) == timeless_log(study.run(theirs, 1).path)


def test_arms_with_guesses_join_a_finished_study(cli, uneven, trained):
    options = uneven | {"epochs": 1, "seeds": 1, "save_dir": "study"}
    write_table(Path("own.csv"), {"text": tickets(8)["text"]})
    cli("study", schedulers="random", **options)
    distilled, pooled = f"random --distil-from {trained.path}", "random --unlabelled own.csv --rounds 1"
    cli("study", schedulers=[distilled, pooled], **options)
    arms, rivals = arms_in("study"), Study.open(Path("study")).rivals
    assert arms[rivals[distilled].control]["total_steps"] == 8 + trained.outcome.total_steps
    assert arms[distilled]["seconds"]["teacher"] > trained.seconds.total and "race" not in arms[distilled]
    assert arms[pooled]["baseline"] == arms[distilled]["baseline"] == "random"
    assert pooled in cli("report", "study", shutil.copytree("study", "copy")).out
    write_table(Path("own.csv"), {"text": tickets(9)["text"]})
    assert "the data of --unlabelled was" in cli("study", status=2, schedulers=pooled, **options).err


def test_common_flags_go_to_the_arms_that_can_use_them(uneven, tmp_path):
    write_table(tmp_path / "own.csv", {"text": tickets(8)["text"]})
    common = uneven | {"unlabelled": [tmp_path / "own.csv"], "teacher_epochs": 2, "save_dir": str(tmp_path / "study")}
    design = design_study(common, {name: {"scheduler": name} for name in ("comp", "auto")}, [1])
    entries = {entry.arm: entry for entry in design.entries}
    assert [entries[arm].job.teaching.teacher_epochs for arm in ("comp", "comp --unlabelled")] == [2, None]
    assert entries["comp --unlabelled"].job.teaching.teacher == entries["random"].job.runtime.save_dir
    assert entries["comp --unlabelled"].baseline == "comp"
    assert POOLED not in entries and design.study.rivals[POOLED].without == "auto"


def test_a_common_model_to_distil_from_needs_no_arms(cli, uneven, trained):
    commands = cli("study", "--print-commands", seeds=1, distil_from=trained.path, **uneven).out.splitlines()
    assert ["--distil-from" in command for command in commands] == [False, True]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--schedulers", "random --unlabelled a.csv", "auto --unlabelled b.csv"], "different pools"),
        (["--schedulers", "random --unlabelled a.csv", "--unlabelled", "b.csv"], "different pools"),
        (["--schedulers", "random --unlabelled", "--sweep", "lr=0.1,0.2"], "--sweep cannot go with --unlabelled"),
        (["--schedulers", "comp", "--rounds", "2"], "--rounds counts"),
    ],
)
def test_refusals(cli, uneven, words, message):
    assert message in cli("study", *words, status=2, **uneven).err and not Path("runs").exists()


@pytest.mark.parametrize(
    ("without", "control", "conclusion"),
    [
        (0.01, 0.01, "So the pool helped."),
        (0.01, 0.5, "So the gain may be only from more steps."),
        (0.5, 0.01, "So the pool is not shown to help."),
    ],
)
def test_a_pool_helped_only_if_it_beat_both(without, control, conclusion):
    metric = MetricRecord("accuracy", "high", True)

    def against(name, p_value):
        gaps = {"test": Difference(0.05, 0.01, 0.09, p_adjusted=p_value)}
        return {"baseline": name, "difference": gaps, "verdict": outcome(gaps, metric)}

    arms = {name: {"seconds": {"total": total}, "total_steps": 90} for name, total in (("a", 1), ("b", 2), ("c", 3))}
    arms["c"] |= against("a", without) | {"control": against("b", control), "also_differs_in": []}
    arms["c"] |= {"learns_from": "the pool", "counts_teacher": True}
    cost = "With its teacher and the guessing, it takes 3.0 s, against 1.0 s without and 2.0 s for the control."
    assert verdicts(arms, metric)["c"].endswith(f"{conclusion} {cost}")


def test_one_run_stands_beside_its_teacher_and_has_that_ones_dynamics(cli, study):
    run = study.run(POOLED, 1)
    summary = run_summary(run)
    assert re.search(r"without the pool +with the pool", summary) and re.search(r"steps in all +8 +20", summary)
    assert "dev did not choose" in summary and not re.search("best step|random order|head start", summary)
    cli("report", run.path, "-o", "page")
    page = Path("page/report.html").read_text()
    assert "without the pool" in page and not re.search("random order|pay back|reaches", page)
    assert list(run.scores.ids) == list(study.run("auto", 1).scores.ids) and run.dynamics.num_epochs


def test_the_summary_says_when_nothing_came_of_the_pool(cli, uneven, trained):
    options = uneven | {"unlabelled": [{"text": tickets(8)["text"]}], "epochs": 1}
    assert "nothing from the pool" in run_summary(tdcl.train(**options, scheduler="auto", save_dir="auto"))
    teacher = shutil.copytree(trained.path, Path("teacher"))
    summary = run_summary(tdcl.train(**options | {"lr": 100.0}, rounds=1, teacher=teacher, save_dir="run"))
    assert "dev kept none, so the model is its teacher's" in summary and "head start" not in summary
    shutil.rmtree(teacher)
    assert "dev kept none" in cli("report", "run").out
