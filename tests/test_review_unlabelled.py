"""tdcl-review --unlabelled: the rows that it asks for, and the rows and classes that their sheets bring."""

import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas
import pytest
from helpers import load, resolved
from test_review import ROWS, WORDS, filled, read, truth_of, write

import tdcl
from tdcl.reviewing import picking_unlabelled
from tdcl.reviewing.picking_unlabelled import Known, pick_unlabelled
from tdcl.tables.export import write_table

GIVEN = [{"Ticket": row["Ticket"], "text": row["text"], "label": row["label"]} for row in ROWS[:120]]
POOL = [{"Ticket": row["Ticket"], "text": row["text"]} for row in ROWS[120:]]


@pytest.fixture(scope="module")
def first_round(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("next")
    write(folder / "tickets.csv", GIVEN)
    write(folder / "pool.csv", POOL)
    options = {"model": tiny(), "precision": "fp32", "device": "cpu", "teachers_dir": folder / "kept"}
    tdcl.review(
        folder / "tickets.csv", unlabelled=folder / "pool.csv", count=30, output=folder / "blank.csv", **options
    )
    write(folder / "next.csv", filled(folder / "blank.csv"))
    return folder, options


@pytest.fixture
def flags(cli, first_round):
    """The training file, the pool and a filled sheet of 30 rows are in the current folder."""
    folder, options = first_round
    for path in folder.glob("*.csv"):
        shutil.copy(path, path.name)
    return {"task": "custom", "train_file": "tickets.csv", **options}


def answer(*labels):
    """Changes the first answers of next.csv."""
    rows = read("next.csv")
    write("next.csv", [row | {"true_label": it} for row, it in zip(rows, labels, strict=False)] + rows[len(labels) :])
    return rows


def labels_of(examples):
    return dict(zip(examples.texts, examples.label_texts(), strict=True))


def text_of(row):
    return ROWS[int(row["text"].split()[-1])]["text"]


def clusters(rng, *sizes):
    """Vectors around one axis each."""
    kinds = np.repeat(np.arange(len(sizes)), sizes)
    return np.eye(64)[kinds] + rng.normal(0, 0.06, (len(kinds), 64)), kinds


def test_picks_are_varied_and_on_topic_but_try_an_unknown_cluster(monkeypatch):
    monkeypatch.setattr(picking_unlabelled, "_SHORTLIST", 500)
    rng = np.random.default_rng(0)
    (labelled, labels), (pool, kinds) = clusters(rng, 20, 20, 20), clusters(rng, 300, 300, 300, 300)
    pool, kinds = np.r_[pool, rng.normal(size=(400, 64)), [pool[0]] * 200], np.r_[kinds, [4] * 400, [5] * 200]
    known = {"labelled": labelled, "labels": labels, "names": labelled[:0], "named": labels[:0]}
    picks = pick_unlabelled(Known(**known, left_out=pool[:0]), pool, 40, seed=0)
    counts = np.bincount(kinds[picks.rows], minlength=6)
    assert counts[:3].min() >= 5 and 1 <= counts[3] <= counts[3:5].sum() <= 2 and counts[5] <= 1
    assert np.array_equal(picks.labels[kinds[picks.rows] < 3], kinds[picks.rows][kinds[picks.rows] < 3])
    assert 3 not in kinds[pick_unlabelled(Known(**known, left_out=pool[kinds == 3][:1]), pool, 40, seed=0).rows]


def test_classes_that_the_vectors_cannot_part_get_random_rows_on_topic():
    rng = np.random.default_rng(0)
    (labelled, labels), (pool, kinds) = clusters(rng, 20, 20, 20), clusters(rng, 500, 200, 200, 100)
    known = {"labelled": labelled, "names": labelled[:0], "named": labels[:0], "left_out": pool[:0]}
    assert not pick_unlabelled(Known(**known, labels=labels), pool, 90, seed=0).at_random
    picks = pick_unlabelled(Known(**known, labels=rng.permutation(labels)), pool, 90, seed=0)
    assert picks.at_random and np.bincount(kinds[picks.rows], minlength=4) == pytest.approx([50, 20, 20, 0], abs=9)
    mostly_off_topic, kinds = clusters(rng, 40, 40, 40, 3000)
    picks = pick_unlabelled(Known(**known, labels=rng.permutation(labels)), mostly_off_topic, 80, seed=0)
    assert picks.at_random and np.count_nonzero(kinds[picks.rows] == 3) <= 4


def test_the_sheet_has_the_usual_columns_and_takes_any_word(flags):
    sheet = read("blank.csv")
    own = ["id", "line", "text", "label", "suggested_label", "true_label"]
    assert list(sheet[0]) == [*own, "Ticket", "chosen", "tdcl_seal"]
    for row in sheet:
        assert row["Ticket"] == POOL[int(row["id"].removeprefix("pool:"))]["Ticket"] == "T" + row["text"].split()[-1]
        assert (row["label"], row["chosen"]) == ("", "round 1, unlabelled") and row["suggested_label"] in WORDS
    tdcl.review(unlabelled="pool.csv", count=3, output="next.xlsx", **flags)
    assert not openpyxl.load_workbook("next.xlsx").active.data_validations.dataValidation[0].showErrorMessage


def test_later_rounds_need_no_model_and_ask_nothing_twice(cli, flags, monkeypatch):
    answer("(leave out)", "")
    write("pool.csv", POOL[::-1])
    texts = [text_of(row) for row in read("next.csv")]
    monkeypatch.setattr("tdcl.stages.context.Context.pretrained", None)
    cli("review", unlabelled="pool.csv", reviewed="next.csv", count=200, output="rest.csv", **flags)
    assert sorted([*texts, *map(text_of, read("rest.csv"))]) == sorted(row["text"] for row in POOL)
    assert read("rest.csv")[0]["chosen"] == "round 2, unlabelled"
    assert set(load(**flags, unlabelled="pool.csv", reviewed="next.csv").unlabelled.texts) & set(texts) == {texts[1]}
    write("rest.csv", filled("rest.csv"))
    said = cli("review", unlabelled="pool.csv", reviewed=["next.csv", "rest.csv"], output="none.csv", **flags).err
    assert "no further sheet" in said


def test_answers_only_train_and_leave_the_given_labels_alone(flags):
    before, (job, after) = load(**flags), resolved(**flags, reviewed="next.csv")
    answers = {text_of(row): row["true_label"] for row in read("next.csv")}
    assert labels_of(after.train) == labels_of(before.train) | answers and len(after.train) == len(before.train) + 30
    assert after.dev.fingerprint == before.dev.fingerprint
    assert job.review is after.train.soft_labels is after.guide is after.unlabelled is None
    write("sorted.csv", read("next.csv")[::-1])
    assert load(**flags, reviewed=["sorted.csv", "next.csv"], unlabelled="pool.csv").train.ids == after.train.ids


def test_answers_change_no_correction_and_no_estimate(cli, flags):
    cli("review", count=50, output="checks.csv", **flags)
    write("checks.csv", filled("checks.csv"))
    alone = tdcl.review(reviewed="checks.csv", export="alone.csv", **flags)
    both = tdcl.review(reviewed=["checks.csv", "next.csv"], unlabelled="pool.csv", export="both.csv", **flags)
    assert both.findings == alone.findings and read("both.csv")[:120] == read("alone.csv")

    answer("weather")
    write("checks.csv", [row | {"true_label": "news"} if n < 2 else row for n, row in enumerate(read("checks.csv"))])
    write("dev.csv", [{"text": "rain", "label": "weather"}, {"text": "tennis", "label": "sport"}])
    run = tdcl.train(reviewed=["checks.csv", "next.csv"], dev="dev.csv", max_steps=1, **flags)
    assert run.record.label_names == [*WORDS, "news", "weather"] and run.record.data["train"].examples == 150
    cli("evaluate", run.path, split="dev")


def test_blank_labels_are_asked_for_learnt_and_exported(cli, flags):
    write("tickets.csv", [row | {"label": ""} for row in POOL] + GIVEN)
    cli("review", "--unlabelled", count=10, output="own.csv", **flags)
    first, *rest = filled("own.csv")
    write("own.csv", [first | {"true_label": "(leave out)"}, *rest])
    cli("review", reviewed="own.csv", export="out.csv", **flags)
    expected = {row["Ticket"]: "" for row in POOL} | {row["Ticket"]: row["label"] for row in GIVEN}
    expected |= {row["Ticket"]: truth_of(row) for row in rest}
    del expected[first["Ticket"]]
    assert [(row["Ticket"], row["label"]) for row in read("out.csv")] == list(expected.items())
    run = tdcl.train(reviewed="own.csv", max_steps=1, **flags)
    assert run.record.data["train"].examples == 108 + 9
    cli("evaluate", run.path, split="dev")


def test_an_export_has_the_new_rows_and_may_replace_the_file(flags):
    flags |= {"id_column": "Ticket"}
    tdcl.review(reviewed="next.csv", export="out.csv", **flags)
    rows = {row["Ticket"]: (row["label"], row["label_source"]) for row in read("out.csv")}
    added = {row["Ticket"]: (row["true_label"], "answered") for row in read("next.csv")}
    assert rows == {row["Ticket"]: (row["label"], "given") for row in GIVEN} | added
    splits = load(**flags | {"train_file": "out.csv"}, reviewed="next.csv")
    assert len(splits.train) + len(splits.dev) == 150
    answer("(leave out)")
    with pytest.raises(tdcl.UserError, match=r"it says '\(leave out\)', but out.csv, line"):
        load(**flags | {"train_file": "out.csv"}, reviewed="next.csv")


def test_an_export_keeps_types_and_gives_each_row_its_own_id(flags):
    write_table(Path("typed.parquet"), {name: [row[name] for row in GIVEN] for name in GIVEN[0]} | {"n": range(120)})
    flags |= {"train_file": "typed.parquet", "id_column": "Ticket"}
    sheet = tdcl.review(unlabelled={"text": ["golf", "soup"], "Ticket": ["T0", "U"], "n": [7, 7]}, **flags).sheet
    write_table(Path("two.csv"), sheet | {"true_label": ["food", "food"]})
    tdcl.review(reviewed="two.csv", export="out.parquet", **flags)
    exported = pandas.read_parquet("out.parquet")
    assert exported["n"].tolist() == [*range(120), 7, 7] and exported["Ticket"].is_unique


def test_a_sheet_brings_classes_that_a_test_may_have(cli, flags):
    answer("Weather", "weather", "weather.", "card_1", "New: card_2", "card_2", "new: card_1")
    write("test.csv", [{"text": "rain", "label": "WEATHER"}])
    assert load(**flags, reviewed="next.csv", test_file="test.csv").test["test"].labels.tolist() == [5]
    said = cli("review", unlabelled="pool.csv", reviewed="next.csv", output="two.csv", **flags).err
    assert "'card_1' (2 rows), 'card_2' (2 rows), 'Weather' (3 rows)" in said


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["sprot"], "Did you mean 'sport'? If it is a new class, write 'new: sprot'"),
        (["mus"], "Did you mean 'music'?"),
        (["wether", "weather", "weather"], "line 2: 'wether' and 'weather' are both new"),
        *(([remark], "or leave it blank") for remark in ("ok", "?", "n/a", "yes", "2", "food, music", "not sure")),
    ],
)
def test_a_slip_or_a_remark_is_no_new_class(flags, labels, message):
    answer(*labels)
    with pytest.raises(tdcl.UserError) as error:
        load(**flags, reviewed="next.csv")
    assert message in str(error.value)


def test_an_answer_in_the_label_column_is_not_lost(flags):
    first, *rest = read("next.csv")
    write("next.csv", [first | {"label": "food", "true_label": ""}, *rest])
    with pytest.raises(tdcl.UserError, match="Move that to true_label"):
        load(**flags, reviewed="next.csv")


def test_other_kinds_of_label_are_refused(cli, job_of):
    Path("pool.txt").write_text("one line\nanother\n")
    said = cli("review", unlabelled="pool.txt", output="next.csv", status=2, **job_of("multi-label")).err
    assert "A review needs one class for each row" in said
