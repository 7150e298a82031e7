"""A model that answers: on dev while it trains, on the tests, and on any data once it is saved."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from tdcl.config.fields import build
from tdcl.data.examples import Examples
from tdcl.data.labels import class_positions, label_key
from tdcl.data.predictions import Predictions, as_objects
from tdcl.data.tokens import Encoded
from tdcl.errors import UserError, listing
from tdcl.inference.accepting import Rule, rule_for
from tdcl.inference.forward import run_model
from tdcl.inference.generation import Writer
from tdcl.inference.locating import model_at, run_at
from tdcl.inference.saving import save_model
from tdcl.inference.usage import Usage
from tdcl.metrics import Metric
from tdcl.metrics.acceptance import Curve
from tdcl.metrics.calibration import Calibrator
from tdcl.metrics.familiarity import familiarity, screened
from tdcl.models.choose_path import network_to_predict
from tdcl.models.distributed import Processes
from tdcl.models.hardware import Hardware
from tdcl.models.heads import can_shift, output_layer, shift_outputs
from tdcl.models.limits import length_for
from tdcl.models.loading import check_vocabulary, load_config, load_tokenizer, load_trained
from tdcl.models.network import Network
from tdcl.models.onnx import Int8Network, check_onnx
from tdcl.objectives import IMPLIED, OBJECTIVES, Objective
from tdcl.objectives.one_answer import OneAnswer

log = logging.getLogger(__name__)

Outputs = NDArray[np.float32]

_NARROW, _SCALE_IF_NARROW = 256, 4
_CLOSE_GAP = 0.7  # in logits: the second answer is at least half as likely as the first


class NotANumberError(UserError):
    """The model's answers mean nothing."""


@dataclass(kw_only=True)
class Predictor:
    """`objective` and `usage` have whatever was fitted on dev and is not in the weights."""

    name: str
    network: Network
    tokenizer: Any
    objective: Objective
    max_length: int
    usage: Usage
    hardware: Hardware
    processes: Processes = field(default_factory=Processes)
    int8: Network | None = None
    rule: Rule | None = None
    batch_scale: int = 1

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        device: str,
        precision: str,
        fast_path: bool,
        max_length: int | None = None,
        max_new_tokens: int | None = None,
        min_precision: float | None = None,
    ) -> "Predictor":
        """`path` is a run, a model's folder or a hub id."""
        name, run = model_at(path), run_at(path)
        config = load_config(name)
        usage = Usage.of(config, run.record if run else None)
        objective, is_int8 = _objective_of(config, usage, max_new_tokens), precision == "int8"
        rule = rule_for(path, objective, min_precision, usage.temperature) if min_precision else None
        if is_int8:
            _check_int8(objective, device)
        hardware = Hardware.choose("cpu", "auto") if is_int8 else Hardware.choose(device, precision)
        tokenizer, model = load_tokenizer(name, **objective.tokenizer_settings), load_trained(name, objective)
        if rule and max_length not in (None, tokenizer.model_max_length):
            raise UserError(
                f"--min-precision holds only for texts read as dev's were, up to {tokenizer.model_max_length:,} "
                "tokens. Drop --max-length."
            )
        if any(weight.sum().isnan() for weight in model.parameters()):
            raise NotANumberError(
                f"{name} has NaN among its weights, so its answers would mean nothing. Train it again."
            )
        network = network_to_predict(model, objective, hardware, fast=fast_path)
        return cls(
            name=name,
            network=network,
            tokenizer=tokenizer,
            objective=objective,
            max_length=min(max_length or tokenizer.model_max_length, length_for(name, None)),
            usage=usage,
            hardware=hardware,
            int8=Int8Network(name, network.model, objective) if is_int8 else None,
            rule=rule,
            batch_scale=_batch_scale(config, objective),
        )

    def save(self, folder: Path, model: Any = None, dev: Curve | None = None) -> None:
        """As a plain transformers folder. `model` stands in for the network's own, as a merged one does."""
        usage = self.usage.with_objective(self.objective)
        with self.network.as_stock() as own:
            save_model(folder, own if model is None else model, self.tokenizer, self.max_length, usage, dev)

    @property
    def label_names(self) -> list[str]:
        return self.objective.class_names(self.network.model.config)

    def predict(self, examples: Examples, metrics: Sequence[Metric] = ()) -> Predictions:
        """A language model writes only if there are no labels, or if one of `metrics` reads its text."""
        return self.answers(self.encode(examples), metrics)

    def encode(self, examples: Examples) -> Encoded:
        self.objective.check(examples)
        if self.usage.pairs not in (None, examples.pairs is not None):
            number = "two columns" if self.usage.pairs else "one column"
            raise UserError(f"{self.name} was trained on {number} of text. Name {number} with --text-columns.")
        data = self.objective.encode(self._with_own_classes(examples), self.tokenizer, self.max_length)
        check_vocabulary(self.network.model, self.name, data.tokens.ids.max())
        return data

    def outputs(self, data: Encoded, *, observe: bool = False) -> Outputs:
        """Each example's or mark's, or with `observe` what a teacher records of them."""
        temperature = self.usage.temperature or 1.0
        network, scale = (self.int8, 1) if self.int8 else (self.network, self.batch_scale)
        outputs = run_model(network, data, self.hardware, self.processes, observe=observe, scale=scale)
        if self.int8 and len(close := self._close_calls(outputs / temperature, data.examples)):
            exact = run_model(self.network, self.encode(data.examples.take(close)), self.hardware, self.processes)
            outputs[close, : exact.shape[1]] = exact
        if not math.isfinite(outputs.max()):
            remedy = "Train it again" if self.hardware.precision == "fp32" else "Try --precision fp32"
            raise NotANumberError(f"{self.name} answers NaN on {data.examples.source}. {remedy}.")
        return outputs / temperature

    def answers(self, data: Encoded, metrics: Sequence[Metric] = (), outputs: Outputs | None = None) -> Predictions:
        outputs = self.outputs(data) if outputs is None else outputs
        writer = Writer(self.network, self.tokenizer, self.hardware, self.processes)
        predictions = self.decide(outputs, data.examples)
        if data.examples.groups is not None:
            predictions = replace(predictions, groups=as_objects(data.examples.groups))
        return writer.completed(predictions, data, metrics)

    def decide(self, outputs: Outputs, examples: Examples) -> Predictions:
        predictions, floor = self.objective.predict(outputs, examples), self.usage.familiarity_floor
        return predictions if floor is None else replace(predictions, sureness=screened(outputs, floor))

    def fit(self, outputs: Outputs, dev: Examples, metric: Metric) -> None:
        """Lets the objective choose on dev, unless that shifts the outputs and the model has no bias to keep it in."""
        fitted = self.objective.fitted_to(outputs, dev, metric.name)
        if fitted.output_shift() is None or can_shift(self.network.model):
            self.objective = fitted

    @torch.no_grad()
    def fold(self, outputs: Outputs, calibrator: Calibrator | None) -> Outputs:
        """Moves what was fitted into the head, where any runtime finds it. Returns `outputs` as they would now be."""
        if (shift := self.objective.output_shift()) is not None:
            shift_outputs(self.network.model, torch.from_numpy(shift))
            self.objective, outputs = self.objective.unshifted(), outputs + shift.astype(np.float32)
        if calibrator is None:
            return outputs
        temperature, floor = calibrator.temperature, calibrator.familiarity_floor
        is_linear = isinstance(self.objective, OneAnswer)  # a plugin's outputs may be anything
        for weights in output_layer(self.network.model).parameters() if is_linear else ():
            weights.div_(temperature)
        self.usage = replace(self.usage, temperature=1.0 if is_linear else temperature, familiarity_floor=floor)
        return outputs / temperature

    def _close_calls(self, logits: Outputs, examples: Examples) -> np.ndarray:
        """Between two answers, or between accepting one and not."""
        is_close = (logits > logits.max(axis=1, keepdims=True) - _CLOSE_GAP).sum(axis=1) > 1
        if self.rule:
            is_close |= self.rule.margins(self.decide(logits, examples)) < _CLOSE_GAP
            if self.usage.familiarity_floor is not None:
                is_close |= np.abs(familiarity(logits) - self.usage.familiarity_floor) < _CLOSE_GAP
        return np.flatnonzero(is_close)

    def _with_own_classes(self, examples: Examples) -> Examples:
        """Matches the data's classes to the model's by name, never by position."""
        if list(examples.label_names) == self.label_names:
            return examples
        positions = class_positions(self.label_names)
        if any(label_key(name) not in positions for name in examples.label_names):
            raise UserError(
                f"{self.name} predicts {listing(self.label_names)}, but {examples.source} has "
                f"{listing(examples.label_names)}. "
                "Give the classes the same names, in the data or in id2label of the model's config.json."
            )
        mapping = np.array([positions[label_key(name)] for name in examples.label_names])
        labels = None if examples.labels is None else mapping[examples.labels]
        return replace(examples, label_names=self.label_names, labels=labels)


def _batch_scale(config: Any, objective: Objective) -> int:
    """A narrow model takes larger batches, or setting each up would be much of its work."""
    is_narrow = getattr(config, "hidden_size", math.inf) <= _NARROW and not objective.can_offer("text")
    return _SCALE_IF_NARROW if is_narrow else 1


def _check_int8(objective: Objective, device: str) -> None:
    if not objective.can_offer("probabilities"):
        raise UserError(f"--precision int8 is for classes and choices, and not for {objective.name}. Drop it.")
    if device not in ("auto", "cpu"):
        raise UserError(f"--precision int8 runs on a CPU. Drop it, or drop --device {device}.")
    check_onnx("--precision int8", objective)
    log.info("In int8, probabilities are approximate. Close calls are made again by the whole model.")


def _objective_of(config: Any, usage: Usage, max_new_tokens: int | None) -> Objective:
    """The one that the model names, or else the usual one for its head."""
    fitting = [name for name, kind in OBJECTIVES.items() if kind.fits_model(config)]
    kind = OBJECTIVES.find(usage.objective or (fitting or IMPLIED)[0])
    options = (usage.objective_options or {}) | ({} if max_new_tokens is None else {"max_new_tokens": max_new_tokens})
    objective = kind(build(kind.Config, options))
    if max_new_tokens and not objective.can_offer("text"):
        raise UserError(f"--max-new-tokens is for a model that writes, and not for {objective.name}. Drop it.")
    return objective.with_fitted(usage.fitted or {})
