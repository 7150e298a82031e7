"""--frozen-layers and --no-dropout."""

import pytest
import torch
from helpers import timeless_log, weights

import tdcl


@pytest.mark.parametrize(("family", "fast_path"), [("bert", True), ("distilbert", False), ("llama", True)])
def test_frozen_layers_and_embeddings_stay_and_the_others_learn(uneven, tiny, tmp_path, family, fast_path):
    options = uneven | {"model": tiny(family), "fast_path": fast_path, "max_steps": 2, "weight_decay": 0.1}
    start = weights(tdcl.train(**options | {"lr": 1e-30}, save_dir=tmp_path / "start").path)
    trained = weights(tdcl.train(**options, frozen_layers=1, save_dir=tmp_path / "run").path)
    matrices = [name for name in start if start[name].ndim > 1]
    kept = [name for name in matrices if torch.equal(start[name], trained[name])]
    assert kept == [name for name in matrices if "embed" in name or ".0." in name]


def test_a_lightened_run_resumes_exactly(uneven, interrupted, tmp_path):
    options = uneven | {"frozen_layers": 1, "dropout": False, "head_start": True, "epochs": 1}
    interrupted(3, **options, save_dir=tmp_path / "stopped")
    resumed, whole = (tdcl.train(**options, save_dir=tmp_path / name) for name in ("stopped", "whole"))
    torch.testing.assert_close(weights(resumed.path), weights(whole.path), atol=0, rtol=0)


@pytest.mark.parametrize(("family", "fast_path"), [("bert", True), ("bert", False), ("modernbert", True)])
def test_no_dropout_trains_as_a_model_that_has_none(uneven, tiny, tmp_path, family, fast_path):
    options = uneven | {"fast_path": fast_path, "max_steps": 2, "log_interval": 1}
    tdcl.train(**options | {"model": tiny(family, 0.0)}, save_dir=tmp_path / "none")
    tdcl.train(**options | {"model": tiny(family)}, dropout=False, save_dir=tmp_path / "off")
    assert timeless_log(tmp_path / "off") == timeless_log(tmp_path / "none")


def test_some_layer_must_be_left_to_train(cli, uneven):
    assert "has 2. Leave at least one" in cli("train", frozen_layers=2, status=2, **uneven).err
