"""Two real processes on loopback."""

import json
import signal

import pytest
import torch
from helpers import ROOT, foreign, free_port, load, loopback_env, timeless_log, torchrun, weights
from numpy.testing import assert_allclose
from victim import finish, start

import tdcl
from tdcl.tables.export import write_table


@pytest.fixture(scope="module")
def options(small, tiny):
    # 49 examples leave a last batch of one, and so one process with nothing.
    return small | {
        "model": tiny("bert", 0.0),
        "demo_size": 49,
        "lr": 1e-3,
        "log_interval": 1,
        "save_interval_updates": 3,
    }


def assert_close_runs(ours, theirs):

    comparable = [{k: v for k, v in weights(run.path).items() if "key.bias" not in k} for run in (ours, theirs)]
    torch.testing.assert_close(*comparable, atol=2e-5, rtol=1e-4)
    assert_allclose(ours.dynamics.logits, theirs.dynamics.logits, atol=1e-4)
    for line, expected in zip(timeless_log(ours.path), timeless_log(theirs.path), strict=True):
        assert line == pytest.approx(expected, abs=1e-4)
    assert ours.predictions("test")["prediction"] == theirs.predictions("test")["prediction"]


def start_two(run, folder, first=None, second=None):
    """As a cluster's launcher would, with no torchrun to tidy up after a death."""
    shared = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    return [
        start(
            run,
            folder / f"out{rank}",
            env=loopback_env(RANK=str(rank), LOCAL_RANK=str(rank), **shared),
            **(settings or {}),
        )
        for rank, settings in enumerate([first, second])
    ]


def test_torchrun_with_a_plugin_matches_one_process(options, tmp_path):
    run = options | {"scheduler": "staircase", "stages": 3, "user_dir": ROOT / "examples/plugin", "update_freq": 2}
    result = torchrun("-m", "tdcl_cli.train", save_dir=tmp_path / "two", **run)
    assert result.stdout.count("student (staircase") == 1 and "cpu x 2, fp32, fast path" in result.stderr
    assert_close_runs(tdcl.Run(tmp_path / "two"), tdcl.train(save_dir=tmp_path / "one", **run))


def test_ordered_rounds_on_a_pool_match_too(options, tmp_path):
    write_table(tmp_path / "pool.csv", {"text": foreign(0, 40)})
    run = options | {"unlabelled": [tmp_path / "pool.csv"], "scheduler": "comp", "rounds": 2, "epochs": 1}
    assert list(map(finish, start_two(run | {"save_dir": tmp_path / "two"}, tmp_path))) == [0, 0]
    assert_close_runs(tdcl.Run(tmp_path / "two"), tdcl.train(save_dir=tmp_path / "one", **run))


def test_a_head_start_on_corrected_labels_matches_too(options, tmp_path):
    rows = load("demo", demo_size=49).train
    write_table(tmp_path / "trusted.csv", {"text": rows.texts[:9], "label": ["food"] * 9})
    run = options | {"head_start": True, "reviewed": tmp_path / "trusted.csv", "epochs": 1}
    assert list(map(finish, start_two(run | {"save_dir": tmp_path / "two"}, tmp_path))) == [0, 0]
    assert_close_runs(tdcl.Run(tmp_path / "two"), tdcl.train(save_dir=tmp_path / "one", **run))


def test_the_stock_path_the_eval_pass_class_weights_and_patience_match_too(options, tmp_path):
    run = options | {"fast_path": False, "dynamics_pass": "eval", "class_weights": "balanced", "patience": 2}
    assert list(map(finish, start_two(run | {"save_dir": tmp_path / "two"}, tmp_path))) == [0, 0]
    assert_close_runs(tdcl.Run(tmp_path / "two"), tdcl.train(save_dir=tmp_path / "one", **run))


JOIN_AND_LEAVE = """
import gc, weakref, torch
from tdcl.models.distributed import joined_processes
with joined_processes(torch.device("cpu")):
    group = weakref.ref(torch.distributed.group.WORLD)
    torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
gc.collect()
print("freed" if group() is None else "held")
"""


def test_the_group_is_freed_before_the_exit_that_its_threads_could_abort(tmp_path):
    (tmp_path / "join.py").write_text(JOIN_AND_LEAVE)
    assert torchrun(tmp_path / "join.py").stdout.count("freed") == 2


SEVERAL_JOBS = """
import json, sys, torch.distributed.nn, tdcl
torch.distributed.init_process_group("gloo")
for job in json.loads(sys.argv[1]):
    tdcl.train(**job)
torch.distributed.destroy_process_group()
"""


def test_every_objective_and_reacting_scheduler_matches_too(options, job_of, tiny, tmp_path):
    encoder = {"model": tiny("bert", 0.0), "lr": 1e-3, "scheduler": "annealvar"}
    writing = {"model": tiny("llama"), "lora_rank": 2, "metrics": ["exact-match"], "max_new_tokens": 3}
    jobs = [
        *(job_of(name) | encoder for name in ("multi-label", "regression", "token-classification")),
        job_of("causal-lm") | writing | {"scheduler": "comp", "difficulty": "ifd", "gradient_checkpointing": True},
        *(options | {"scheduler": name, "epochs": 4} for name in ("plateau", "self-paced", "skip-learnt")),
    ]
    placed = [job | {"save_dir": tmp_path / f"two-{number}"} for number, job in enumerate(jobs)]
    (tmp_path / "jobs.py").write_text(SEVERAL_JOBS)
    torchrun(tmp_path / "jobs.py", json.dumps(placed, default=str))
    for number, job in enumerate(jobs):
        ours, theirs = tdcl.Run(tmp_path / f"two-{number}"), tdcl.train(**job, save_dir=tmp_path / f"one-{number}")
        comparable = [{k: v for k, v in weights(run.path).items() if "key.bias" not in k} for run in (ours, theirs)]
        torch.testing.assert_close(*comparable, atol=2e-4, rtol=1e-4)
        assert ours.results["skipped"] == theirs.results["skipped"]
        predicted = theirs.predictions("test")["prediction"]
        assert ours.predictions("test")["prediction"] == (pytest.approx(predicted) if number == 1 else predicted)


@pytest.mark.parametrize("dies", ["first", "second"])
def test_when_one_process_dies_the_other_exits_and_one_process_resumes(options, tmp_path, dies):
    run = options | {"save_dir": tmp_path / "run"}
    statuses = list(map(finish, start_two(run, tmp_path, **{dies: {"at": 8, "function": "update"}})))
    assert sorted(statuses) == [-signal.SIGKILL, 1]
    said = (tmp_path / f"out{statuses.index(1)}").read_text()
    assert "lost contact with another process" in said and "Traceback" not in said
    assert_close_runs(tdcl.train(**run), tdcl.train(save_dir=tmp_path / "one", **options))


def test_a_signal_to_one_process_stops_both_and_two_resume(options, tmp_path):
    run = options | {"save_dir": tmp_path / "run"}
    stop = {"at": 5, "function": "update", "send": signal.SIGTERM}
    assert list(map(finish, start_two(run, tmp_path, second=stop))) == [128 + signal.SIGTERM] * 2
    assert list(map(finish, start_two(run, tmp_path))) == [0, 0]
    assert "resuming after step 5" in (tmp_path / "out0").read_text()
    assert_close_runs(tdcl.Run(tmp_path / "run"), tdcl.train(save_dir=tmp_path / "one", **options))
