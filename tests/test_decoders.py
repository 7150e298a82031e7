"""Decoders as language models and as classifiers, and adapters on any model."""

import peft
import pytest
import torch
import transformers
from helpers import labelled, load, objective_of, resolved, weights
from numpy.testing import assert_allclose

import tdcl
from tdcl.models.loading import load_tokenizer
from tdcl.training.checkpoint import read_checkpoint


def learnt_text(table, model, **options):
    job, splits = resolved("custom", objective="causal-lm", train_file=table, dev_file=table, **options)
    tokenizer = load_tokenizer(model)
    return tokenizer.decode(job.goal.objective.encode(splits.train, tokenizer, 64).marks.labels)


def chat(*contents):
    return [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(contents)]


def test_only_the_response_is_learnt(tiny):
    model = tiny("llama")
    assert learnt_text({"prompt": ["1 2"], "response": ["3"]}, model) == "3 </s>"
    assert learnt_text({"prompt": ["1 2"], "response": ["3"]}, model, as_chat=True) == "3 </s>"
    assert learnt_text({"messages": [chat("1", "2 3", "4", "5")]}, model) == "2 3 </s> 5 </s>"
    assert learnt_text({"prompt": [chat("1")], "completion": [chat("1", "2")[1:]]}, model) == "2 </s>"
    assert learnt_text({"text": ["1 2"]}, model) == "1 2 </s>"
    with pytest.raises(tdcl.UserError, match="has no chat template"):
        learnt_text({"messages": [chat("1", "2")]}, tiny("gpt2"))


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_what_is_written_is_what_transformers_writes(job_of, tiny, tmp_path, caplog, family):
    table = labelled("causal-lm", 2)
    job = job_of("causal-lm") | {"model": tiny(family, 0.0), "epochs": 15, "eval_interval": 100, "lr": 1e-2}
    job |= {"max_new_tokens": 4, "test_file": [table, {"prompt": table["prompt"]}], "metrics": ["exact-match"]}
    run = tdcl.train(**job, save_dir=tmp_path)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "best")
    tokenizer, expected = transformers.AutoTokenizer.from_pretrained(tmp_path / "best"), []
    for prompt in table["prompt"]:
        ids = tokenizer(prompt + "\n", return_tensors="pt")["input_ids"]
        written = model.generate(ids, max_new_tokens=4, do_sample=False)[0, ids.shape[1] :]
        expected.append(tokenizer.decode(written, skip_special_tokens=True))
    assert len(set(expected)) > 1
    assert run.predictions("test-1")["prediction"] == run.predictions("test-2")["prediction"] == expected
    assert tdcl.predict(run, table["prompt"], precision="fp32")["prediction"] == expected
    matches = sum(map(str.__eq__, expected, table["response"]))
    assert run.results["test"]["test-1"]["metrics"]["exact-match"] == pytest.approx(matches / len(expected))
    caplog.clear()
    tdcl.predict(run, table["prompt"], precision="fp32", max_new_tokens=1)
    assert f"{sum(map(bool, expected))} of {len(expected)} answers had not ended" in caplog.text


def test_ifd_is_the_ratio_of_two_mean_losses(job_of, tiny, tmp_path):
    scores = tdcl.score(**job_of("causal-lm"), difficulty="ifd", language_model=tiny("llama"), save_dir=tmp_path)
    model, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(tiny("llama")), load_tokenizer(tiny("llama"))

    def loss(before, response):
        reply = [*tokenizer(response, add_special_tokens=False)["input_ids"], 2]
        return model(torch.tensor([before + reply]), labels=torch.tensor([[-100] * len(before) + reply])).loss.item()

    pairs = zip(*labelled("causal-lm").values(), strict=True)
    expected = [loss(tokenizer(prompt)["input_ids"], response) / loss([0], response) for prompt, response in pairs]
    assert_allclose(scores["ifd"], expected, rtol=1e-5)


def test_what_a_language_model_cannot_do_is_refused(cli, job_of, tiny):
    job = job_of("causal-lm")
    assert "reads in both directions" in cli("train", **job | {"model": tiny()}, status=2).err
    assert "is plain text" in cli("train", **job, plain_text=True, metrics="exact-match", status=2).err
    for other in (job | {"plain_text": True}, job_of("regression")):
        assert "needs prompts and responses" in cli("score", **other, difficulty="ifd", status=2).err


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_decoder_classifies(uneven, tiny, tmp_path, family):
    run = tdcl.train(**uneven | {"model": tiny(family), "lr": 1e-2}, save_dir=tmp_path)
    assert run.results["test"]["test"]["accuracy"] > 0.8
    classify = transformers.pipeline("text-classification", str(tmp_path / "best"), device="cpu")
    answers = classify(list(load(**uneven).test["test"].texts), batch_size=7)
    assert [answer["label"] for answer in answers] == run.predictions("test")["prediction"]


@pytest.mark.parametrize(
    ("objective", "family"),
    [
        ("regression", "bert"),
        ("multi-label", "modernbert"),
        ("token-classification", "roberta"),
        ("regression", "gpt2"),
        ("causal-lm", "gpt2"),
    ],
)
def test_an_adapter_resumes_merges_and_reloads(job_of, tiny, interrupted, tmp_path, objective, family):
    job = job_of(objective) | {"model": tiny(family), "lora_rank": 2}
    run = tdcl.train(**job, save_dir=tmp_path / "whole")
    job |= {"save_dir": tmp_path / "resumed", "gradient_checkpointing": True}
    interrupted(4, **job)
    state = read_checkpoint(job["save_dir"])
    assert state["network"].keys() == state["best"].keys()
    assert all(
        any(part in key for part in ("lora_", "classifier", "pooler", "head.", "score")) for key in state["network"]
    )
    torch.testing.assert_close(weights(tdcl.train(**job).path), weights(run.path), rtol=0, atol=0)

    loader = getattr(transformers, objective_of(job).head)
    merged = loader.from_pretrained(run.path / "best")
    base = loader.from_pretrained(job["model"], config=merged.config)
    ids = torch.tensor([[0, 150, 160, 170, 2]])
    before = base(ids).logits
    adapted = peft.PeftModel.from_pretrained(base, run.path / "adapter")
    torch.testing.assert_close(adapted(ids).logits, merged(ids).logits, rtol=1e-5, atol=1e-4)
    assert not torch.allclose(before, merged(ids).logits, atol=1e-2)

    from tdcl.api.evaluate import evaluate

    assert evaluate(str(run.path)).results["test"].metrics == pytest.approx(
        run.results["test"]["test"]["metrics"], abs=1e-3
    )


@pytest.mark.parametrize("family", ["bert", "llama"])
def test_frozen_weights_train_in_bf16_and_are_saved_unrounded(small, tiny, tmp_path, monkeypatch, family):
    from tdcl.training.loop import Trainer

    types, fit = set(), Trainer.fit

    def watched(trainer, title):
        types.update((weight.requires_grad, weight.dtype) for weight in trainer.predictor.network.parameters())
        fit(trainer, title)

    monkeypatch.setattr(Trainer, "fit", watched)
    options = {"model": tiny(family), "precision": "bf16", "epochs": 1, "lora_rank": 2, "head_start": True}
    saved = weights(tdcl.train(**small | options, save_dir=tmp_path).path)
    assert (False, torch.bfloat16) in types and (True, torch.bfloat16) not in types
    pretrained = transformers.AutoModel.from_pretrained(tiny(family))
    table = next(
        weight for key, weight in saved.items() if key.endswith(("embed_tokens.weight", "word_embeddings.weight"))
    )
    assert torch.equal(table, pretrained.get_input_embeddings().weight)


def test_a_small_models_scores_order_a_larger_ones_training(job_of, tiny, tmp_path):
    job = job_of("causal-lm") | {"model": tiny("llama"), "teacher_model": tiny("gpt2"), "lora_rank": 2}
    run = tdcl.train(**job, scheduler="comp", curriculum_rule="paper", difficulty="loss", save_dir=tmp_path)
    assert tdcl.Run(tmp_path / "teacher").config["options"]["model"] == tiny("gpt2")
    assert run.results["curriculum_steps"] == 5


def test_adapters_need_peft(cli, small, monkeypatch):
    monkeypatch.setattr("tdcl.models.adapters.find_spec", lambda _: None)
    assert "tdcl[lora]" in cli("train", **small, lora_rank=2, status=2).err
    assert "Add --lora-rank" in cli("train", **small, lora_alpha=2, status=2).err
