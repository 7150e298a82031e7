"""The compiled sampler against torch.multinomial and against vectorised NumPy."""

import argparse
from collections.abc import Iterator

import numpy as np
import psutil
from measuring import race, show
from scipy.stats import chisquare

import tdcl

BATCH = 32
STEPS = 200_000
RNG = np.random.default_rng(0)

Row = list[str]


def make_scores(size: int) -> dict[str, np.ndarray]:
    """Shaped like a data map: most examples are easy, and those in the middle vary most."""
    confidence = 1 - RNG.random(size) ** 3
    variability = RNG.random(size)
    variability *= np.sqrt(confidence * (1 - confidence)) + 1e-7
    return {"confidence": confidence, "variability": variability}


def compvar(scores: dict[str, np.ndarray], steps: int = STEPS) -> tdcl.Plan:
    return tdcl.make_plan("compvar", scores, batch_size=BATCH, total_steps=steps, curriculum_steps=steps)


def pools(size: int, steps: int) -> np.ndarray:
    return np.ceil(size * np.sqrt(np.arange(steps) * (1 - 1e-4) / steps + 1e-4)).astype(np.int64)


def numpy_build(scores: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-scores["confidence"], kind="stable")
    return order, np.cumsum(scores["variability"][order])


def compared(work: str, ours: float, theirs: float, baseline: str, unit: str, target: str) -> Row:
    scale = {"us": 1e6, "s": 1}[unit]
    return [
        work,
        f"{ours * scale:,.2f} {unit}",
        baseline,
        f"{theirs * scale:,.2f} {unit}",
        f"{theirs / ours:,.2f}x",
        target,
    ]


def single_batches() -> Row:
    import torch

    size, steps = 392_702, 64_350
    scores = make_scores(size)
    plan, sizes = compvar(scores, steps), pools(size, steps)[::300].tolist()
    weights = torch.tensor(scores["variability"][numpy_build(scores)[0]], dtype=torch.float32)
    times = race(
        {
            "ours": lambda: [plan.batch(step)[0] for step in range(steps)],
            "theirs": lambda: [torch.multinomial(weights[:pool], BATCH) for pool in sizes],
        },
        rounds=5,
    )
    return compared(
        "plan.batch, 392,702", times["ours"] / steps, times["theirs"] / len(sizes), "torch.multinomial", "us", "1,000x"
    )


def bulk(scores: dict[str, np.ndarray]) -> Iterator[Row]:
    size = len(scores["confidence"])
    times = race({"ours": lambda: compvar(scores), "theirs": lambda: numpy_build(scores)}, rounds=3)
    yield compared("building a plan, 10M", times["ours"], times["theirs"], "argsort + cumsum", "s", "2x")

    plan, (order, cumulative), sizes = compvar(scores), numpy_build(scores), pools(size, STEPS)
    places = (RNG.random((STEPS, BATCH)) * sizes[:, None]).astype(np.int64)

    def searchsorted() -> np.ndarray:  # it is spared the removal of repeats
        return order[np.searchsorted(cumulative, RNG.random((STEPS, BATCH)) * cumulative[sizes - 1, None])]

    times = race(
        {"ours": lambda: plan.batches(0, STEPS), "numpy": searchsorted, "gather": lambda: order[places]}, rounds=3
    )
    ours, numpy, gather = (total / STEPS for total in times.values())
    yield compared("plan.batches, 10M", ours, numpy, "searchsorted", "us", "20x")
    yield compared("plan.batches, 10M", ours, gather, "bare gather", "us", "0.33x")


def annealing(scores: dict[str, np.ndarray]) -> list[Row]:
    correctness, weights = RNG.integers(0, 11, len(scores["variability"])), scores["variability"]

    def build() -> tdcl.Plan:
        table = {"correctness": correctness, "variability": weights}
        return tdcl.make_plan("annealvar", table, batch_size=BATCH, total_steps=len(weights) // 8)

    def numpy_buckets() -> list[tuple[np.ndarray, np.ndarray]]:
        buckets = [np.flatnonzero(correctness == value) for value in range(10, -1, -1)]
        return [(rows, weights[rows]) for rows in buckets]

    def numpy_stages(buckets: list[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
        def draw(rows: np.ndarray, chances: np.ndarray) -> np.ndarray:
            count = -(-len(rows) // 11)
            return rows[np.argpartition(RNG.standard_exponential(len(rows)) / chances, count)[:count]]

        return [
            RNG.permutation(np.concatenate([rows, *(draw(*b) for b in buckets[:k])]))
            for k, (rows, _) in enumerate(buckets)
        ]

    def stages(plan: tdcl.Plan) -> object:
        return plan.batches(0, plan.curriculum_steps)

    plan, buckets = build(), numpy_buckets()
    times = race(
        {
            "ours": lambda: stages(plan),
            "theirs": lambda: numpy_stages(buckets),
            "ours, whole": lambda: stages(build()),
            "theirs, whole": lambda: numpy_stages(numpy_buckets()),
        },
        rounds=3,
    )
    return [
        compared("annealvar stages, 10M", times["ours"], times["theirs"], "exponential keys", "s", "2x"),
        compared("the same, with set-up", times["ours, whole"], times["theirs, whole"], "exponential keys", "s", ""),
    ]


def huge(small: dict[str, np.ndarray]) -> Row:
    size = 100_000_000
    scores, memory = make_scores(size), psutil.Process().memory_info
    before = memory().rss
    plan = compvar(scores)
    print(f"100M examples: the plan holds {(memory().rss - before) / size:.1f} bytes each (target: at most 24)")

    whole = tdcl.make_plan(
        "compvar", scores, batch_size=BATCH, total_steps=STEPS, curriculum_steps=STEPS, initial_competence=1
    )
    weights = scores["variability"]
    counts = np.bincount((weights[whole.batches(0, STEPS)[0]] * 100).astype(int))
    masses = np.bincount((weights * 100).astype(int), weights)[: len(counts)]
    p_value = chisquare(counts, masses / masses.sum() * counts.sum()).pvalue
    print(f"100M examples: chi-square of the draws by weight, p = {p_value:.2f}")

    reference = compvar(small)
    times = race({"ours": lambda: plan.batches(0, STEPS), "theirs": lambda: reference.batches(0, STEPS)}, rounds=7)
    return compared("plan.batches, 100M", times["ours"] / STEPS, times["theirs"] / STEPS, "tdcl at 10M", "us", "0.5x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-huge", action="store_true", help="skip 100M examples, which need 8 GB")
    arguments, scores = parser.parse_args(), make_scores(10_000_000)
    rows = [*bulk(scores), *annealing(scores), *([] if arguments.no_huge else [huge(scores)]), single_batches()]
    show(["work", "tdcl", "baseline", "its time", "speed-up", "target"], rows)


if __name__ == "__main__":
    main()
