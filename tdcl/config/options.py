"""The options that every job has, whichever components it uses."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Literal

from tdcl.config.fields import option
from tdcl.errors import UserError

DEFAULT_RECIPE = "curriculum"

MAX_SEED = 2**63 - 1
MAX_STEPS = 10**9
MAX_RATE = 1e30  # Adam's first step multiplies the rate, and the product must fit in fp32

_unhashed = partial(option, affects_result=False)  # outside a run's identity, or in it by other means


@dataclass(frozen=True, kw_only=True)
class ChoiceOptions:
    task: str | None = _unhashed(None, "where the data comes from; --train-file means custom", metavar="NAME")
    scheduler: str | None = _unhashed(None, "the order of the rows; auto picks it, and the settings", metavar="NAME")
    recipe: str | None = option(None, "which runs are made; else curriculum", metavar="NAME")


@dataclass(frozen=True, kw_only=True)
class DataOptions:
    data: tuple[str, ...] = _unhashed((), "folders of unpacked releases to search, instead of the hub", metavar="DIR")
    encoding: str = _unhashed("utf-8", "encoding of the text files", metavar="NAME")
    max_train_examples: int | None = option(None, "train on a seeded sample of this size", at_least=1)
    max_eval_examples: int | None = option(None, "evaluate on a seeded sample of each split", at_least=1)
    # From Python, each may also be a Dataset or a DataFrame. They affect the result through the data's digest.
    reviewed: tuple[Any, ...] = _unhashed((), "filled sheets of tdcl-review, or files of trusted rows", metavar="FILE")
    unlabelled: tuple[Any, ...] | None = _unhashed(
        None, "text for a model to label; with no file, the data's own unlabelled rows", metavar="FILE"
    )
    max_unlabelled: int | None = _unhashed(None, "use a seeded sample of it; else as much as pays", at_least=1)
    skip_tests: bool = _unhashed(False, "leave the test sets out, as when tuning")
    split_copies: bool = _unhashed(False, "let copies of a training row be held out as dev")
    data_seed: int = option(0, "picks the samples and any held-out dev rows", at_least=0, at_most=MAX_SEED)


@dataclass(frozen=True, kw_only=True)
class CurriculumOptions:
    difficulty: str | None = option(None, "what ranks the examples; else the scheduler's own", metavar="NAME")
    difficulty_column: str | None = option(None, "rank by this column of the training file", metavar="NAME")
    easy: Literal["high", "low"] | None = option(None, "the easy end of that column, or of one in --scores")
    order: Literal["easy-first", "hard-first", "random"] = option("easy-first", "direction of the ranking")
    ranking: Literal["global", "per-class", "per-group"] = option(
        "global", "rank all examples together, or within each class or group"
    )
    curriculum_steps: int | None = option(
        None, "steps until the pool holds all the data; else by --curriculum-rule", at_least=1
    )
    drop_hardest: float = option(0.0, "leave out this share of each class, hardest first", at_least=0, below=1)
    keep_ambiguous: float = option(1.0, "keep this share of each class, most variable first", above=0, at_most=1)
    drop_suspects: bool = option(False, "leave out examples whose label is probably wrong")
    stratify: bool = option(False, "spread each class evenly over every epoch and stage")

    @property
    def prunes(self) -> bool:
        return self.drop_hardest > 0 or self.keep_ambiguous < 1 or self.drop_suspects


@dataclass(frozen=True, kw_only=True)
class TeacherOptions:
    teacher: str | None = _unhashed(None, "take the scores from this finished run", metavar="RUN")
    scores: tuple[str, ...] = _unhashed((), "take the scores from these files, averaged", metavar="FILE")
    teacher_probe: bool | None = option(None, "teach with linear heads on the frozen model; auto's default")
    teacher_model: str | None = option(None, "the teacher's model, if not the student's", metavar="NAME")
    teacher_epochs: int | None = option(None, "stop the teacher after this many epochs", at_least=1)
    teacher_lr: float | None = option(
        None, "the teacher's learning rate, if not the student's", above=0, at_most=MAX_RATE
    )


@dataclass(frozen=True, kw_only=True)
class GuessOptions:
    distil_from: str | None = option(None, "learn from this run's or model's probabilities", metavar="RUN_OR_MODEL")
    rounds: int = option(3, "times that the student labels --unlabelled anew", at_least=1, at_most=100)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    model: str = option("FacebookAI/xlm-roberta-base", "a transformers model: hub id or folder", metavar="NAME")
    objective: str | None = option(None, "the kind of label; else a class, or a choice", metavar="NAME")
    best_metric: str | None = option(None, "chooses the checkpoint; else the objective's", metavar="NAME")
    head_start: bool = option(False, "start the head from a linear classifier on the frozen model")
    head_shrink: float | None = option(None, "scale that head by this, once dev has judged it", above=0, at_most=1)
    class_weights: Literal["none", "balanced"] = option("none", "balanced makes every class count equally")
    lora_rank: int | None = option(None, "train only the head and adapters of this rank", at_least=1, at_most=4096)
    lora_alpha: float | None = option(None, "scales the adapters; else twice the rank", above=0)
    frozen_layers: int | None = option(None, "leave this many lowest layers, and the embeddings, untrained", at_least=0)
    dropout: bool | None = option(None, "use the model's dropout, as is usual")
    patience: int | None = option(None, "stop after this many dev evaluations with no new best", at_least=1)
    epochs: int = option(5, "the budget, in passes over the training set", at_least=1)
    max_steps: int | None = option(None, "the budget in steps, in place of --epochs", at_least=1)
    stop_after_epochs: int | None = option(None, "stop here, partway through the learning-rate schedule", at_least=1)
    batch_size: int = option(32, "examples per step, over all processes", at_least=1)
    update_freq: int = option(1, "split each batch into this many parts, to save memory", at_least=1)
    lr: float = option(2e-5, "peak learning rate; it decays linearly to zero", above=0, at_most=MAX_RATE)
    warmup: float = option(0.0, "share of the steps over which the learning rate rises", at_least=0, below=1)
    weight_decay: float = option(0.0, "AdamW's weight decay, on matrices only", at_least=0)
    clip_norm: float = option(1.0, "largest gradient norm; 0 turns clipping off", at_least=0)
    max_length: int | None = option(None, "cut inputs at this many tokens; else at the model's limit", at_least=8)
    seed: int = option(1, "seeds the order, the new weights and dropout", at_least=0, at_most=MAX_SEED)
    precision: Literal["auto", "fp32", "bf16", "fp16"] = option("auto", "autocast type; weights stay in fp32")
    fast_path: bool = option(True, "skip padding and unused embeddings, in the models that tdcl knows")
    dynamics_pass: Literal["train", "eval"] = option("train", "record from training, or from a pass after each epoch")
    eval_interval: int | None = option(None, "steps between dev evaluations; else a tenth of an epoch", at_least=1)
    track_languages: bool = option(False, "also log the dev mean over all languages")

    def steps_per_epoch(self, num_examples: int) -> int:
        return math.ceil(num_examples / self.batch_size)

    def budget(self, num_examples: int) -> int:
        """The length of the learning-rate schedule."""
        steps = self.max_steps or self.epochs * self.steps_per_epoch(num_examples)
        if steps > MAX_STEPS:
            raise UserError(f"{steps:,} steps are over the limit of {MAX_STEPS:,}. Lower --epochs or --max-steps.")
        return steps

    def last_step(self, num_examples: int) -> int:
        stop = self.stop_after_epochs
        return min(self.budget(num_examples), stop * self.steps_per_epoch(num_examples) if stop else 2**63)

    def evaluates_after(self, step: int, num_examples: int) -> bool:
        """The paper's rhythm, unless the interval is all of --max-steps. Steps count from 1."""
        epoch = self.steps_per_epoch(num_examples)
        interval = self.eval_interval or max(1, min(500, epoch // 10))
        ends_epoch = step % epoch == 0 and interval != self.max_steps
        return step % interval == 0 or ends_epoch or step == self.last_step(num_examples)


def training_options(options: Mapping[str, Any], without: Collection[str] = ()) -> dict[str, Any]:
    """Those of `options` that say how a model trains, whatever the order."""
    observing = {"dynamics_pass", "track_languages"}  # these change only what is recorded
    names = {declared.name for declared in fields(TrainingOptions)} - observing - set(without)
    return {name: value for name, value in options.items() if name in names}


@dataclass(frozen=True, kw_only=True)
class RuntimeOptions:
    save_dir: str | None = _unhashed(None, "the folder for the results; else a new one in runs/", metavar="DIR")
    teachers_dir: str | None = _unhashed(None, "keep teachers here, for other runs to share", metavar="DIR")
    device: str = _unhashed("auto", "auto, cpu, cuda or cuda:N", metavar="NAME")
    save_interval_updates: int | None = _unhashed(
        None, "steps between checkpoints; else one every 10 minutes", at_least=1
    )
    gradient_checkpointing: bool = _unhashed(False, "compute each layer twice, to save memory")
    export: Literal["onnx"] | None = _unhashed(None, "also write best/onnx/model.onnx")
    metrics: tuple[str, ...] = _unhashed((), "further metrics to show", metavar="NAME")
    log_interval: int = _unhashed(50, "steps between lines of log.jsonl", at_least=1)
    report_to: Literal["tensorboard", "wandb"] | None = _unhashed(None, "also log there, under SAVE_DIR")
    user_dir: tuple[str, ...] = _unhashed((), "plugin files or packages to load", metavar="PATH")
