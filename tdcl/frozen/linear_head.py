"""Fits a head to the frozen model before training, since a small file has too few steps to train what a head lacks.

The fit is a logistic regression (Kumar et al. 2022), or for numbers a ridge regression.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from tdcl.config.options import TrainingOptions
from tdcl.data.examples import Examples
from tdcl.data.labels import is_wordy
from tdcl.data.tokens import Encoded
from tdcl.errors import UserError
from tdcl.frozen.embed import embed, rounded_vectors
from tdcl.frozen.linear_fit import Fit, Problem
from tdcl.frozen.vectors import Vectors
from tdcl.inference.forward import similar_lengths
from tdcl.models.hardware import Hardware
from tdcl.models.heads import ScaledLinear, can_shift, old_rows, output_layer
from tdcl.models.loading import body_keys, load_config
from tdcl.models.network import Network
from tdcl.models.pooling import can_pool, pass_through, pooling_of
from tdcl.models.pretrained import Pretrained
from tdcl.objectives.base import Objective, OutputScale, has_head
from tdcl.objectives.guessed import soft_labels_of
from tdcl.sampling import Rows

_PENALTY = 4.0  # over the number of classes, since many classes need larger weights to stay apart
_PENALTY_BESIDE_OLD = 0.5  # lower, since a new class must hold its own against the old logits
_PENALTY_ON_BIAS = 0.1  # or a label that no row has would sink without end
_FOLDS, _ROWS_FOR_PENALTY = 3, 2000
_ROWS_FOR_UNITS = 2000
_MOST_GUESSED_ROWS = 20_000


def fit_head(
    pretrained: Pretrained,
    model: Any,
    train: Encoded,
    weights: np.ndarray,
    options: TrainingOptions,
    hardware: Hardware,
    vectors: Vectors | None,
) -> dict[str, Tensor]:
    """Returns what it has fitted, if anything. If it `pools`, that expects a pooling layer, yet to be added."""
    if options.head_start and (rows := _rows_for_head(train.examples, options.seed)) is not None:
        train, weights, vectors = pretrained.encode(train.examples.take(rows)), weights[rows], None
    objective, examples = pretrained.objective, train.examples
    is_trained, known = has_head(model.config, objective.head), []
    if is_trained and objective.can_offer("classes"):  # whether the trained head has each class
        known = [row is not None for row in old_rows(load_config(pretrained.name), examples.label_names)]
    scale, is_number = objective.output_scale(examples), objective.can_offer("numbers")
    if options.head_shrink and scale and not can_shift(model):
        raise UserError(f"--head-shrink needs a bias to keep the mean, and {pretrained.name} has none. Drop it.")
    if options.head_start or not all(known):
        if starts_from_vectors(options, model.config):
            vectors = vectors or rounded_vectors(
                pretrained, model, train, embed(model, train.tokens, hardware), hardware
            )
            names = np.flatnonzero([examples.pairs is None and is_wordy(name) for name in examples.label_names])
            pooled = torch.from_numpy(np.concatenate([vectors.examples, vectors.names[names]])).float()
            features = pass_through(model.cpu(), pooled)
        else:
            names, features = np.arange(0), _last_inputs(model, objective, train, np.arange(len(examples)), hardware)
        targets, counts = _with_names(examples, objective, weights, names)
        if scale:
            loss = _squared_error if is_number else _each_labels_loss
            problem = Problem(features, targets, counts, partial(loss, scale))
            _fit_scaled_layer(model, problem, scale, _folds(examples, options.seed), keeps_old=is_trained)
        else:
            if known and not any(known):
                _match_by_answers(output_layer(model), features, targets)
            _fit_last_layer(model, features, targets, counts, keeps_old=bool(known))
    elif scale and is_number and (is_trained or output_layer(model).bias is None):
        rows = np.arange(0, len(examples), -(-len(examples) // _ROWS_FOR_UNITS))
        features = _last_inputs(model, objective, train, rows, hardware)
        _fit_units(model, features, torch.from_numpy(np.asarray(examples.targets, np.float64)[rows]), scale)
    else:
        return {}
    body = body_keys(model)
    return {name: tensor for name, tensor in model.state_dict().items() if name not in body}


def _rows_for_head(examples: Examples, seed: int) -> Rows | None:
    """A linear head has no use for all of a large pool. None means every row."""
    if examples.guessed is None or examples.guessed.sum() <= _MOST_GUESSED_ROWS:
        return None
    order = examples.lottery(seed, "head")
    return np.union1d(np.flatnonzero(~examples.guessed), order[examples.guessed[order]][:_MOST_GUESSED_ROWS])


def starts_from_vectors(options: TrainingOptions, config: Any) -> bool:
    """Whether the head can be made to read what `embed` gives. An adapter must fit a model with no added layer."""
    can_reach = pooling_of(config) == "cls" or (pooling_of(config) == "mean" and not options.lora_rank)
    return can_pool(config) and can_reach and not has_head(config, Objective.head)


def pools(options: TrainingOptions, config: Any) -> bool:
    return starts_from_vectors(options, config) and pooling_of(config) == "mean"


def _with_names(examples: Examples, objective: Objective, weights: np.ndarray, names: Rows) -> tuple[Tensor, Tensor]:
    """The targets and their weights. Each of these labels' names counts as one more example of it."""
    own = examples.class_probabilities() if examples.has_classes else soft_labels_of(examples, objective).dense()
    targets = np.concatenate([own, names[:, None] == np.arange(own.shape[1])])
    return torch.from_numpy(targets), torch.from_numpy(np.concatenate([weights, np.ones(len(names))])).float()


def _folds(examples: Examples, seed: int) -> Rows:
    """Of a sample of the rows, with -1 for the others. Copies go together."""
    rows, folds = examples.lottery(seed, "penalty")[:_ROWS_FOR_PENALTY], np.full(len(examples), -1)
    folds[rows] = np.unique(examples.originals[rows], return_inverse=True)[1] % _FOLDS
    return folds


def _last_inputs(model: Any, objective: Objective, train: Encoded, rows: Rows, hardware: Hardware) -> Tensor:
    """Whatever reaches the last layer now."""
    network, layer = Network(model, objective).to(hardware.device).eval(), output_layer(model)
    features = torch.empty(len(rows), layer.in_features)
    # A decoder's layer runs on every token, and the model then picks one. Passing the input on lets it pick that.
    hook = layer.register_forward_hook(lambda _, inputs, __: inputs[0])
    with torch.no_grad(), hardware.autocast(), hook:
        for part in similar_lengths(np.diff(train.tokens.offsets)[rows], hardware):
            features[part] = network.score_sequences(network.prepare(train.tokens, rows[part])).float().cpu()
    model.cpu()
    return features


@torch.no_grad()
def _fit_units(model: Any, features: Tensor, labels: Tensor, scale: OutputScale) -> None:
    """Maps the head's answers, in whatever unit it learnt, to these labels by least squares."""
    layer = output_layer(model)
    answers = (features - features.mean(dim=0)).double() @ layer.weight[0].double()
    slope = answers @ (labels - labels.mean()) / (answers @ answers) / scale.spread
    _set_layer(model, layer.weight.double() * slope.nan_to_num(0), features, scale)


def _squared_error(scale: OutputScale, outputs: Tensor, targets: Tensor) -> Tensor:
    return (outputs - (targets - scale.centre.item()) / scale.spread).square().sum(dim=1) / 2


def _each_labels_loss(scale: OutputScale, outputs: Tensor, targets: Tensor) -> Tensor:
    logits = outputs + torch.from_numpy(scale.centre).float()
    return nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="none").sum(dim=1)


@torch.no_grad()
def _fit_scaled_layer(model: Any, problem: Problem, scale: OutputScale, folds: Rows, *, keeps_old: bool) -> None:
    """Label sets and numbers range from plain to mostly noise, so no one penalty suits them all."""
    features, old_weight = problem.features, output_layer(model).weight.double()
    centred = features - features.mean(dim=0)
    if keeps_old:
        old = centred.double() @ old_weight.T
        spread = float(old.square().mean()) ** 0.5 or 1.0
        problem, old_weight = replace(problem, old=(old / spread).float()), old_weight / spread
    factor = _unit_length(centred)
    problem = replace(problem, features=centred.mul_(factor))
    fit = problem.solve(problem.best_penalty(folds, on_others=_PENALTY_ON_BIAS), on_others=_PENALTY_ON_BIAS)
    moved = replace(scale, centre=scale.centre + scale.spread * fit.bias.double().numpy())
    _set_layer(model, fit.trust * old_weight + factor * fit.weight, features, moved)


def _set_layer(model: Any, weight: Tensor, features: Tensor, scale: OutputScale) -> None:
    """`weight` is in standard units. The mean of the features gets the scale's centre."""
    layer, origin = output_layer(model), features.mean(dim=0)
    assert isinstance(layer, ScaledLinear)
    layer.weight.copy_(weight)
    if layer.bias is not None:
        layer.bias.zero_()
    if can_shift(model):
        layer.set_units(origin=origin, centre=scale.centre, spread=scale.spread)
    else:
        lacking = torch.from_numpy(scale.centre / scale.spread).float() - layer.weight @ origin
        layer.weight.add_(torch.outer(lacking, _steadiest_direction(features)))
        layer.set_units(spread=scale.spread)


def _unit_length(features: Tensor) -> float:
    """The factor that puts a typical row at a distance of 1 from the mean."""
    return (float(features.var(dim=0, correction=0).sum()) + 1e-12) ** -0.5


def _steadiest_direction(features: Tensor) -> Tensor:
    """Weights whose output is nearly 1 for every row, to stand in for a bias."""
    covariance, mean = features.T.cov(correction=0), features.mean(dim=0)
    covariance.diagonal().add_(covariance.trace() / len(features) + 1e-6)
    direction = torch.linalg.solve(covariance, mean)
    return direction / (direction @ mean)


@torch.no_grad()
def _match_by_answers(layer: nn.Linear, features: Tensor, targets: Tensor) -> None:
    """Gives each class the row that speaks most for its examples."""
    logits = layer(features)
    order = linear_sum_assignment((targets.T @ (logits - logits.mean(dim=0))).numpy(), maximize=True)[1]
    for parameter in layer.parameters():
        parameter.copy_(parameter[order])


def _fit_last_layer(model: Any, features: Tensor, targets: Tensor, weights: Tensor, *, keeps_old: bool) -> None:
    """If it `keeps_old`, the regression adds to the layer's present logits, and finds how far to trust them."""
    layer, old, old_spread = output_layer(model), None, 1.0
    if keeps_old:  # at unit spread, so that a temperature that was folded into them does not count
        old = layer(features).detach()
        old /= (old_spread := float(old.var(dim=0, correction=0).mean()) ** 0.5 or 1.0)
    centre = features.mean(dim=0) * (layer.bias is not None)  # with no bias, a shift could not be undone
    scale = _unit_length(features)
    weight, bias, trust = logistic_regression(
        features.sub_(centre).mul_(scale), targets, weights, has_bias=layer.bias is not None, old_logits=old
    )
    with torch.no_grad():
        layer.weight.mul_(trust / old_spread).add_(weight * scale)
        if layer.bias is not None:
            layer.bias.mul_(trust / old_spread).add_(bias - scale * weight @ centre)


def logistic_regression(
    features: Tensor, targets: Tensor, weights: Tensor, *, has_bias: bool, old_logits: Tensor | None = None
) -> Fit:
    """Any old logits bring a bias, so beside them the new one is penalised too."""
    problem = Problem(features, targets, weights, partial(nn.functional.cross_entropy, reduction="none"), old_logits)
    penalty = (_PENALTY if old_logits is None else _PENALTY_BESIDE_OLD) / targets.shape[1]
    return problem.solve(penalty, on_others=0 if old_logits is None else penalty, has_bias=has_bias)
