"""The compiled building blocks."""

import sys
import threading
from collections import Counter

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from tdcl import _sampling, sampling
from tdcl.sampling import BucketMixer, PrefixSampler

RNG = np.random.default_rng(0)
SHAPES = {
    "uniform": RNG.random(150_000),
    "ties": RNG.integers(0, 4, 150_000),
    "crowded": 1 - RNG.random(150_000) ** 30,
    "every magnitude": RNG.choice([-1, 1], 150_000) * 2.0 ** RNG.integers(-1074, 1023, 150_000),
}


def test_the_oracles_stream_is_splitmix64():
    assert oracle.stream(0, 2).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", SHAPES)
def test_large_rankings_match_the_oracle(shape, threads):
    assert_array_equal(sampling.rank(SHAPES[shape], seed=5, threads=threads), oracle.rank(SHAPES[shape], 5))


@given(st.lists(st.floats(allow_nan=False) | st.sampled_from([0.0, -0.0, 1.0]), max_size=80), st.booleans())
def test_small_rankings_match_the_oracle(scores, descending):
    assert_array_equal(sampling.rank(scores, seed=1, descending=descending), oracle.rank(scores, 1, descending))


def test_ties_owe_nothing_to_file_position():
    first, second = (sampling.rank(np.zeros(5000), seed=seed) for seed in (1, 2))
    assert np.abs(np.corrcoef([np.arange(5000), first, second]) - np.eye(3)).max() < 0.05


def test_shuffles_are_uniform():
    counts = Counter(tuple(sampling.shuffled(range(4), seed=seed)) for seed in range(6000))
    assert len(counts) == 24 and chisquare(list(counts.values())).pvalue > 1e-3


@pytest.mark.parametrize(
    ("weights", "count"),
    [
        ([1, 2, 3, 4], 2),
        ([1, 2, 3, 4], 4),
        ([1, 1, 1], 3),
        ([1000, 1, 2, 3], 3),
        ([1e300, 1e-300, 3e-300, 5e-324], 3),
        ([1, 2**-19, 2**-20, 2**-21], 3),  # on both sides of a tier's edge
        ([5e-324, 1e-323, 1.5e-323], 2),
        ([0, 5, 0, 1, 0], 3),
    ],
)
def test_tiny_draws_have_the_exact_probabilities(weights, count):
    size, trials = len(weights), 40_000
    sampler = PrefixSampler(range(size + 1), [*weights, 7], seed=3)  # the last row lies outside the pool
    counts = Counter(map(tuple, sampler.draw_many([size] * trials, count, 0).reshape(trials, count).tolist()))
    chances = {order: p for order, p in oracle.draw_probabilities(weights, count).items() if p * trials > 5}
    observed, expected = np.array([counts[order] for order in chances]), np.array(list(chances.values()))
    assert observed.sum() / trials == pytest.approx(expected.sum(), abs=1e-3)
    assert chisquare(observed, expected * observed.sum() / expected.sum()).pvalue > 1e-3


@pytest.mark.parametrize("scale_of_pool", [1, 1e-4, 1e-40])
def test_draws_follow_the_weights_of_any_prefix(scale_of_pool):
    rng = np.random.default_rng(1)
    ranking, weights = rng.permutation(3000), rng.random(3000) + 0.05
    weights[ranking[:700]] *= scale_of_pool
    counts = np.bincount(PrefixSampler(ranking, weights, seed=1).draw_many([700] * 300_000, 1, 0), minlength=3000)
    pool = ranking[:700]
    assert counts[pool].sum() == 300_000
    assert chisquare(counts[pool], weights[pool] / weights[pool].sum() * 300_000).pvalue > 1e-3


@given(st.data(), st.lists(st.sampled_from([0.0, 1.0, 1e308]) | st.floats(0, 1e308), min_size=1, max_size=60))
def test_a_draw_is_distinct_rows_of_the_pool_with_zeros_last(data, weights):
    pool = data.draw(st.integers(1, len(weights)))
    count = data.draw(st.integers(0, pool))
    rows = PrefixSampler(range(len(weights)), weights, seed=0).draw(pool, count, 9).tolist()
    assert len(set(rows)) == count and all(0 <= row < pool for row in rows)
    positive = min(count, sum(weight > 0 for weight in weights[:pool]))
    assert [weights[row] > 0 for row in rows] == [True] * positive + [False] * (count - positive)


def test_results_do_not_depend_on_the_number_of_threads():
    weights, ranking = SHAPES["crowded"], sampling.rank(SHAPES["uniform"], seed=1)

    def results(threads):
        batches = PrefixSampler(ranking, weights, seed=1, threads=threads).draw_many(np.arange(32, 9000), 32, 0)
        mixer = BucketMixer(ranking, [50_000] * 3, weights, seed=1, threads=threads)
        return np.concatenate([batches, mixer.mix([20_000, 30_000, 50_000], 2)])

    assert_array_equal(results(1), results(4))


def test_the_gil_is_released():
    ran, gate, interval = [], threading.Lock(), sys.getswitchinterval()
    scores = np.tile(SHAPES["uniform"], 20)
    gate.acquire()
    other = threading.Thread(target=lambda: ran.append(gate.acquire()))
    other.start()
    sys.setswitchinterval(1000)  # so the other thread runs only if this one lets go
    try:
        gate.release()
        _sampling.rank(scores, False, 1, 1)
        ran_meanwhile = bool(ran)
    finally:
        sys.setswitchinterval(interval)
        other.join()
    assert ran_meanwhile


ROWS = np.arange(4)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: _sampling.rank(np.ones(4, np.float32), False, 0, 1), TypeError),
        (lambda: _sampling.rank(np.ones(8)[::2], False, 0, 1), TypeError),
        (lambda: _sampling.rank(np.ones(4).astype(">f8"), False, 0, 1), TypeError),
        (lambda: _sampling.rank(np.ones((2, 2)), False, 0, 1), ValueError),
        (lambda: _sampling.rank(np.frombuffer(bytes(33), offset=1), False, 0, 1), ValueError),
        (lambda: sampling.rank([1, np.nan], seed=0), ValueError),
        (lambda: sampling.rank([1], seed=-1), TypeError),
        (lambda: sampling.shuffled([0.5], seed=0), TypeError),
        (lambda: sampling.interleave(ROWS, [0, 1], seed=0), ValueError),
        (lambda: sampling.interleave(ROWS, [0, 1, -1, 0], seed=0), ValueError),
        (lambda: PrefixSampler([0, 0], seed=0), ValueError),
        (lambda: PrefixSampler([2**40], seed=0), ValueError),
        (lambda: PrefixSampler(ROWS, [], seed=0), ValueError),
        (lambda: PrefixSampler(ROWS, [1, 1, -1, 1], seed=0), ValueError),
        (lambda: PrefixSampler(ROWS, [1, 1, np.inf, 1], seed=0), ValueError),
        (lambda: PrefixSampler(ROWS, seed=0).draw(5, 1, 0), ValueError),
        (lambda: PrefixSampler(ROWS, seed=0).draw(2, 3, 0), ValueError),
        (lambda: PrefixSampler(ROWS, seed=0).draw_many([4, -1], 1, 0), ValueError),
        (lambda: BucketMixer(ROWS, [2, 1], seed=0), ValueError),
        (lambda: BucketMixer(ROWS, [5, -1], seed=0), ValueError),
        (lambda: BucketMixer(ROWS, [2, 2], seed=0).mix([3, 0], 0), ValueError),
        (lambda: BucketMixer(ROWS, [2, 2], seed=0).mix([1], 0), ValueError),
    ],
)
def test_bad_arguments_raise(call, error):
    with pytest.raises(error):
        call()


NUMBERS = st.integers(-2, 6) | st.sampled_from([2**31, 2**32, 2**63 - 1, -(2**63)])
ANY_ARRAY = (
    arrays.arrays(np.int64, st.integers(0, 5), elements=NUMBERS)
    | arrays.arrays(
        st.sampled_from(["f8", "f4", "i4", ">i8", "?"]), arrays.array_shapes(min_dims=0, max_dims=2, min_side=0)
    )
    | st.permutations(range(5)).map(np.array)
).flatmap(lambda array: st.sampled_from([array, array[::-1]] if array.ndim else [array]))


@given(ANY_ARRAY, ANY_ARRAY, st.none() | ANY_ARRAY, NUMBERS, NUMBERS)
def test_any_arguments_raise_or_give_rows_of_the_ranking(ranking, sizes, weights, pool, count):
    for call in (
        lambda: _sampling.PrefixSampler(ranking, weights, 0).draw(pool, count, 0, 0),
        lambda: _sampling.PrefixSampler(ranking, weights, 0).draw_many(sizes, count, 0, 0, 0),
        lambda: _sampling.BucketMixer(ranking, sizes, weights, 0).mix(sizes, 0, 0),
        lambda: _sampling.interleave(ranking, sizes, 0, 0),
        lambda: _sampling.shuffled(ranking, 0),
    ):
        try:
            rows = call()
        except (TypeError, ValueError):
            continue
        assert np.isin(rows, ranking).all()
