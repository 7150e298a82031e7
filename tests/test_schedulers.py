"""Each scheduler against docs/method.md."""

import math
import pickle
from itertools import pairwise

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

import tdcl
from tdcl.testing import check_scheduler
from tdcl.training.revisions import Follower

PAPER = ["random", "anneal", "annealvar", "comp", "compvar"]
BUILT_IN = [*PAPER, "baby-step", "one-pass", "sorted", "importance", "plateau", "self-paced", "skip-learnt"]
UNRANKED = ["random", "importance", "skip-learnt"]
WITH_OPTIONS = {
    "random stratified": {"stratify": True, "drop_suspects": True},
    "one-pass as in auto": {"difficulty": "confidence", "ranking": "per-class", "stratify": True},
    "anneal as the authors": {"carry_by": "filled", "even_batches": True, "order": "hard-first"},
    "comp pruned": {"order": "random", "drop_hardest": 0.2, "keep_ambiguous": 0.8},
}
KNOWN = {
    "random": [[60, 53, 41, 26], [48, 64, 55, 18], [69, 64, 61, 39]],
    "anneal": [[85, 21, 81, 37], [35, 27, 63, 29], [50, 81, 56, 22]],
    "annealvar": [[13, 21, 81, 37], [3, 51, 43, 65], [50, 81, 56, 22]],
    "comp": [[90, 30, 19, 60], [68, 64, 84, 70], [48, 64, 55, 18]],
    "compvar": [[90, 30, 19, 60], [38, 4, 54, 40], [48, 64, 55, 18]],
    "baby-step": [[85, 21, 81, 37], [78, 67, 97, 33], [52, 40, 57, 5]],
    "one-pass": [[85, 21, 81, 37], [15], [88, 76, 58, 96]],
    "sorted": [[30, 60, 90, 19], [36, 66, 96, 25], [42, 34, 52, 33]],
    "importance": [[127, 56, 257, 99], [39, 189, 252, 215], [139, 11, 126, 97]],
    "plateau": [[38, 17, 63, 44], [32, 57, 17, 59], [89, 24, 0, 59]],
    "self-paced": [[60, 53, 41, 26], [48, 64, 55, 18], [22, 61, 89, 6]],
    "skip-learnt": [[60, 53, 41, 26], [48, 64, 55, 18], [69, 64, 39]],
    "random stratified": [[84, 85, 74, 21], [50, 30, 82, 14], [4, 0, 83, 52]],
    "one-pass as in auto": [[27, 49, 68, 90], [20, 9], [37, 48, 17, 46]],
    "anneal as the authors": [[36, 44, 8, 88], [82, 14, 94, 32], [50, 81, 56, 22]],
    "comp pruned": [[39, 46, 38, 42], [59, 13, 28, 95], [54, 19, 70, 98]],
}


def as_in_the_paper(name):
    return {"curriculum_rule": "paper"} if name in PAPER[1:] else {}


def plan_of(name, scores, **options):
    usual = {"batch_size": 16, "total_steps": 200, "seed": 3, "ranking": "global"}
    return tdcl.make_plan(name, scores, **usual | as_in_the_paper(name) | options)


def stages_of(plan):
    cuts = [*plan.stage_starts(), plan.curriculum_steps]
    return [plan.batches(start, stop)[0] for start, stop in pairwise(cuts)]


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_schedulers_keep_the_contract(name):
    order = "easy-first" if name in UNRANKED else "hard-first"
    check_scheduler(name, ranking="global")
    check_scheduler(name, ranking="per-class", order=order, drop_hardest=0.2)


def rows_run(name, **options):
    """At three steps, for a student whose losses are fixed and whose dev score never rises."""
    rows = np.arange(300 if name == "importance" else 100)
    scores = {"confidence": rows * 37 % 101 / 101, "variability": rows * 53 % 17 / 64, "correctness": rows * 7 % 4}
    scores |= {"length": rows * 11 % 23, "label": rows % 3, "suspicion": rows % 10 / 12}
    usual = {"batch_size": 4, "total_steps": 60, "curriculum_steps": 30, "seed": 1, "ranking": "global"}
    follower, batches = Follower(tdcl.make_plan(name, scores, **usual | as_in_the_paper(name) | options)), []
    for step in range(60):
        batch, weights = follower.take(step)
        batches.append((batch if weights is None else batch[weights > 0]).tolist())
        if follower.reacts:
            follower.add_step(1.0, batch, batch * 13 % 29)
        if step % 5 == 4:
            follower.add_evaluation(step + 1, 0.0)
    return [batches[step] for step in (0, 20, 50)]


@pytest.mark.filterwarnings("ignore::tdcl.CurriculumWarning")
@pytest.mark.parametrize("name", [*BUILT_IN, *WITH_OPTIONS])
def test_known_answers(name):
    """These pin the batches on every platform. If they change, stored runs no longer resume as they began."""
    assert rows_run(name.split()[0], **WITH_OPTIONS.get(name, {})) == KNOWN[name]


@pytest.mark.parametrize("name", ["comp", "compvar"])
@pytest.mark.parametrize("size", [500, 700, 10_000])
def test_competence_pools_have_the_papers_sizes(name, size):
    rng = np.random.default_rng(size)
    scores = {"confidence": rng.random(size), "variability": rng.random(size)}
    plan = plan_of(name, scores, batch_size=4, curriculum_steps=150)
    place = np.argsort(np.argsort(-scores["confidence"]))
    for step in range(150):
        assert plan.pool_size(step) == oracle.pool_size(step, 150, size, 4)
        assert place[plan.batch(step)].max() < plan.pool_size(step)
        assert len(set(plan.batch(step))) == 4


@pytest.mark.parametrize("name", ["comp", "compvar"])
def test_competence_draws_have_the_right_frequencies(name, scores):
    scores["variability"] += 0.05
    plan = plan_of(name, scores, batch_size=1, total_steps=200_000, curriculum_steps=200_000, initial_competence=1)
    weights = scores["variability"] if name == "compvar" else np.ones(500)
    assert chisquare(np.bincount(plan.batches(0, 200_000)[0]), weights / weights.sum() * 200_000).pvalue > 1e-3


@pytest.mark.parametrize(
    ("options", "halfway"),
    [
        ({"pacing": "linear"}, 0.55),
        ({"pacing": "quadratic"}, 0.325),
        ({"pacing": "exponential"}, 0.1**0.5),
        ({"pacing": "step", "pacing_steps": 3}, 0.4),
        ({"pacing": "root", "pacing_degree": 3}, (0.5 * 0.999 + 0.001) ** (1 / 3)),
    ],
)
def test_pacing(scores, options, halfway):
    plan = plan_of("comp", scores, curriculum_steps=100, initial_competence=0.1, **options)
    sizes = [plan.pool_size(step) for step in range(101)]
    assert (sizes[0], sizes[50], sizes[100]) == (50, math.ceil(round(halfway * 500, 9)), 500)
    assert sizes == sorted(sizes)


@pytest.mark.parametrize(
    ("name", "carried"),
    [
        ("anneal", lambda size: math.ceil(size / 6)),
        ("annealvar", lambda size: math.ceil(size / 6)),
        ("baby-step", lambda size: size),
        ("one-pass", lambda size: 0),
    ],
)
def test_stages_hold_their_bucket_and_a_share_of_each_earlier_one(scores, name, carried):
    correctness, values = scores["correctness"], [5, 4, 2, 1, 0]  # 3 is empty, but K is still 6
    plan = plan_of(name, scores)
    stages = stages_of(plan)
    assert len(stages) == 5 and plan.curriculum_steps == sum(math.ceil(len(stage) / 16) for stage in stages)
    for number, stage in enumerate(stages):
        sizes = [np.sum(correctness == value) for value in values]
        assert len(set(stage)) == len(stage)
        expected = [*map(carried, sizes[:number]), sizes[number], *[0] * (4 - number)]
        assert [np.sum(correctness[stage] == value) for value in values] == expected


def test_stages_are_shuffled_and_draw_afresh(scores):
    stages = stages_of(plan_of("anneal", scores))
    easiest = [stage[scores["correctness"][stage] == 5] for stage in stages]
    assert set(easiest[1]) != set(easiest[2])
    assert 0 < np.sum(scores["correctness"][stages[1][:50]] == 5) < len(easiest[1])


def test_k_comes_from_the_scores_when_they_carry_it(scores):
    table = tdcl.Scores(
        ids=list(map(str, range(500))), metrics={"correctness": scores["correctness"]}, levels={"correctness": 11}
    )
    second = stages_of(plan_of("anneal", table))[1]
    assert np.sum(scores["correctness"][second] == 5) == math.ceil(np.sum(scores["correctness"] == 5) / 11)


def test_annealvar_weights_the_draw_from_earlier_buckets():
    scores = {"correctness": [9, 9, 9, 9, 0], "variability": [0.1, 0.2, 0.3, 0.4, 0.0]}
    drawn = [min(plan_of("annealvar", scores, total_steps=2, seed=seed).batch(1)) for seed in range(1500)]
    assert chisquare(np.bincount(drawn), [150, 300, 450, 600]).pvalue > 1e-3


def test_other_metrics_are_cut_into_equal_buckets(scores):
    stages = stages_of(plan_of("anneal", scores, difficulty="confidence", num_buckets=4))
    assert [len(stage) for stage in stages] == [125, 157, 189, 221]
    assert set(stages[0]) == set(np.argsort(-scores["confidence"])[:125])


@pytest.mark.parametrize("name", PAPER)
def test_shuffled_epochs_follow_the_curriculum(name, scores):
    plan = plan_of(name, scores)
    start = plan.curriculum_steps
    first, second = (plan.batches(start + 32 * epoch, start + 32 * (epoch + 1))[0] for epoch in range(2))
    assert sorted(first) == sorted(second) == list(range(500)) and first.tolist() != second.tolist()
    assert len(plan.batch(start + 31)) == 500 % 16


@pytest.mark.parametrize("name", PAPER)
def test_seeking_equals_replaying(name, scores):
    replayed, plan = list(plan_of(name, scores, total_steps=9000)), plan_of(name, scores, total_steps=9000)
    for step in np.random.default_rng(0).integers(0, 9000, 50):
        assert_array_equal(plan.batch(step), replayed[step])
    for start, stop in ((0, 9000), (5, 5), (31, 33), (4090, 4600)):
        rows, offsets = plan.batches(start, stop)
        assert rows.tolist() == [row for batch in replayed[start:stop] for row in batch]
        assert np.diff(offsets).tolist() == list(map(len, replayed[start:stop]))
    assert_array_equal(pickle.loads(pickle.dumps(plan)).batch(77), replayed[77])


def test_a_batch_can_be_changed_without_changing_the_plan(scores):
    plan = plan_of("random", scores)
    before = plan.batch(0).tolist()
    plan.batch(0).fill(0), plan.batches(0, 1)[0].fill(0)
    assert plan.batch(0).tolist() == before


def test_orders(scores):
    def first_stage(order):
        return scores["correctness"][stages_of(plan_of("anneal", scores, order=order))[0]]

    assert first_stage("hard-first").tolist() == [0] * np.sum(scores["correctness"] == 0)
    assert len(first_stage("random")) == len(first_stage("easy-first")) and len(set(first_stage("random"))) == 5
    assert set(plan_of("comp", scores, order="hard-first").batch(0)) == set(np.argsort(scores["confidence"])[:16])


@pytest.mark.parametrize("pruning", [{}, {"drop_hardest": 0.2}])
@pytest.mark.parametrize("name", [*UNRANKED, "auto"])
def test_an_order_that_cannot_apply_is_refused(scores, name, pruning):
    with pytest.raises(tdcl.UserError, match=r"--order hard-first .* follows none.* Drop --order"):
        plan_of(name, scores | {"suspicion": np.zeros(500)}, order="hard-first", **pruning)


def test_known_classes_all_reach_the_first_pool_and_a_pickle_keeps_its_ranking():
    labels = np.arange(770) % 77
    scores = {"label": labels, "confidence": labels + np.random.default_rng(0).random(770)}

    def first_classes(name, **options):
        plan = tdcl.make_plan(name, scores, batch_size=77, total_steps=20, **options)
        assert_array_equal(pickle.loads(pickle.dumps(plan)).batches(0, 20)[0], plan.batches(0, 20)[0])
        return len(set(labels[plan.batch(0)]))

    assert first_classes("comp") == first_classes("sorted", ranking="per-class") == 77
    assert first_classes("comp", ranking="global") == first_classes("sorted") == 8


@pytest.mark.parametrize(
    "labels",
    [np.arange(500) % 9 / 2, [f"answer {row}" for row in range(500)], [[0] * (row % 3) for row in range(500)]],
    ids=["ratings", "answers", "lists"],
)
def test_labels_that_are_no_classes_are_ranked_together(scores, labels):
    plan = tdcl.make_plan("comp", scores | {"label": labels}, batch_size=16, total_steps=20)
    assert set(plan.batch(0)) == set(np.argsort(-scores["confidence"])[:16])


def test_per_class_ranking_keeps_the_class_shares_and_each_classs_order(scores):
    scores["confidence"] += scores["label"] == "a"
    assert set(scores["label"][stages_of(plan_of("one-pass", scores, difficulty="confidence"))[0]]) == {"a"}
    first = stages_of(plan_of("one-pass", scores, difficulty="confidence", ranking="per-class"))[0]
    for label in "abc":
        members, chosen = np.flatnonzero(scores["label"] == label), first[scores["label"][first] == label]
        assert abs(len(chosen) - len(members) / 10) <= 1
        assert set(chosen) == set(members[np.argsort(-scores["confidence"][members])][: len(chosen)])


@pytest.mark.parametrize("name", PAPER)
@pytest.mark.parametrize(
    ("options", "column"), [({"drop_hardest": 0.3}, "confidence"), ({"keep_ambiguous": 0.7}, "variability")]
)
def test_pruning_takes_the_same_share_of_each_class(scores, name, options, column):
    plan = plan_of(name, scores, difficulty="confidence", **options)
    expected = set()
    for label in "abc":
        members = np.flatnonzero(scores["label"] == label)
        expected |= set(members[np.argsort(-scores[column][members])][: math.ceil(round(0.7 * len(members), 9))])
    assert set(plan.batches(0, 200)[0]) == expected and len(plan) == 200


@pytest.mark.filterwarnings("ignore::tdcl.CurriculumWarning")
@given(
    name=st.sampled_from(BUILT_IN),
    size=st.sampled_from([1, 2, 7, 40]),
    batch_size=st.integers(1, 12),
    tied=st.booleans(),
    weights=st.sampled_from(["zero", "one holds all", "one dwarfs all", "even"]),
    ranking=st.sampled_from(["global", "per-class"]),
    seed=st.integers(0, 2**63 - 1),
)
def test_edges(name, size, batch_size, tied, weights, ranking, seed):
    rows = np.arange(size)
    variability = {
        "zero": 0.0 * rows,
        "one holds all": rows == 0,
        "one dwarfs all": (rows == 0) + 1e-200,
        "even": rows * 0 + 1,
    }
    scores = {
        "confidence": rows * (not tied),
        "correctness": rows % 3 * (not tied),
        "variability": variability[weights],
        "length": rows * (not tied),
    }
    plan = plan_of(name, scores | {"label": rows % 2}, batch_size=batch_size, ranking=ranking, seed=seed)
    assert all(1 <= len(batch) == len(set(batch)) <= batch_size for batch in plan)
    assert set(plan.batches(0, 200)[0]) == set(rows)


@pytest.mark.parametrize(("weighted", "plain"), [("compvar", "comp"), ("annealvar", "anneal")])
def test_all_zero_weights_give_the_unweighted_scheduler(scores, weighted, plain):
    with pytest.warns(tdcl.CurriculumWarning, match="draws uniformly"):
        plan = plan_of(weighted, scores | {"variability": np.zeros(500)})
    assert_array_equal(plan.batches(0, 200)[0], plan_of(plain, scores).batches(0, 200)[0])


def test_a_long_curriculum_is_cut_with_a_warning(scores):
    with pytest.warns(tdcl.CurriculumWarning, match="cut there"):
        plan = plan_of("comp", scores, curriculum_steps=10**12)
    assert len(list(plan)) == plan.curriculum_steps == 200


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"confidence": np.r_[np.ones(499), np.nan]}, {}, "NaN at row 499"),
        ({"variability": np.r_[-1, np.ones(499)]}, {}, "not negative"),
        ({"variability": np.full(500, np.inf)}, {}, "finite"),
        ({"variability": np.ones(3)}, {}, "500 values"),
        ({"mine": np.ones(500)}, {"difficulty": "mine"}, "--easy"),
        ({}, {"difficulty": "margin"}, "no column 'margin'"),
        ({}, {"batch_size": 0}, "at least 1"),
        ({}, {"order": "backwards"}, "easy-first"),
        ({}, {"num_buckets": 3}, "unknown option"),
    ],
)
def test_mistakes_are_named(scores, change, options, message):
    with pytest.raises(tdcl.UserError, match=message):
        plan_of("compvar", scores | change, **options)


@pytest.mark.parametrize("step", [-1, 200])
def test_steps_outside_the_plan_raise(scores, step):
    with pytest.raises(IndexError):
        plan_of("comp", scores).batch(step)


def test_a_very_long_plan_costs_no_memory_and_an_impossible_one_is_refused(scores):
    plan = tdcl.make_plan("comp", scores, batch_size=8, total_steps=10**12)
    assert len(plan.batch(10**12 - 70)) in (4, 8) and plan.pool_size(10**12 - 1) == 500
    with pytest.raises(tdcl.UserError, match="at most"):
        tdcl.make_plan("random", 5, batch_size=8, total_steps=10**20)
    with pytest.raises(tdcl.UserError, match="is a count, but it holds inf"):
        tdcl.make_plan("anneal", {"correctness": np.array([1, np.inf])}, batch_size=8, total_steps=5)


def test_sorted_is_one_pass_in_exact_order(scores):
    plan = tdcl.make_plan("sorted", scores, batch_size=32, total_steps=40)
    assert plan.curriculum_steps == 16
    assert plan.batches(0, 16)[0].tolist() == np.argsort(-scores["confidence"]).tolist()


def test_the_authors_annealing_divides_by_filled_buckets_and_evens_its_batches(scores):
    plan = plan_of("anneal", scores, batch_size=32, total_steps=99, carry_by="filled", even_batches=True)
    sizes = np.unique(scores["correctness"], return_counts=True)[1][::-1]
    first, second = plan.stage_starts()[1:3]
    lengths = [len(plan.batch(step)) for step in range(first, second)]
    assert sum(lengths) == sizes[1] + -(-sizes[0] // 5) and np.ptp(lengths) <= 1
    check_scheduler("annealvar", even_batches=True)


def test_the_authors_pool_is_one_above_the_floor(scores):
    options = {"batch_size": 2, "total_steps": 20, "initial_competence": 0.1}
    assert [tdcl.make_plan("comp", scores, pool_rounding=way, **options).pool_size(0) for way in ("up", "above")] == [
        50,
        51,
    ]


def sampled(confidence, steps, **options):
    """The plan's rows, and the weight on the loss of each."""
    scores = {"confidence": confidence, "label": np.arange(len(confidence)) % 2}
    plan = tdcl.make_plan("importance", scores, batch_size=10, total_steps=steps, **options)
    return plan.batches(0, steps)[0], np.concatenate([plan.loss_weights(step) for step in range(steps)])


def test_importance_keeps_the_contract_within_an_epoch():
    check_scheduler("importance", total_steps=12, stratify=True, drop_hardest=0.1)


def test_chances_follow_the_root_of_the_doubt_and_the_weights_undo_them():
    # Importance is 1, 0.2 and 0.1. Once the first 10 are certain, 20 draws are left for a total importance of 12.
    confidence, chances = (np.repeat(values, [10, 30, 60]) for values in ([0, 0.96, 0.99], [1, 1 / 3, 1 / 6]))
    seen = np.zeros(100)
    for seed in range(600):
        rows, weights = sampled(confidence, 3, seed=seed)
        assert len(set(rows)) == 30 and weights == pytest.approx(0.3 / chances[rows])
        seen[rows] += 1
    assert seen[:10].min() == 600 and seen / 600 == pytest.approx(chances, abs=0.07)


def test_a_row_that_the_teacher_is_sure_of_keeps_a_bounded_weight():
    rows, weights = sampled(np.repeat([0.5, 1.0], 500), 10)
    assert (rows >= 500).any() and weights.max() == pytest.approx(10.5)
    assert sampled(np.ones(100), 5)[1] == pytest.approx(1)


def test_from_an_epoch_on_importance_is_random_order(scores):
    plans = [tdcl.make_plan(name, scores, batch_size=20, total_steps=25) for name in ("importance", "random")]
    assert np.array_equal(*(plan.batches(0, 25)[0] for plan in plans)) and plans[0].loss_weights(0) is None
