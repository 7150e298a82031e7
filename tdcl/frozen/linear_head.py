"""Fits a head to the frozen model before training, since a small file has too few steps to train what a head lacks.

For classes, the fit is a logistic regression (Kumar et al. 2022).
"""

from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from tdcl.config.options import TrainingOptions
from tdcl.data.examples import Examples
from tdcl.data.labels import is_wordy
from tdcl.data.tokens import Encoded
from tdcl.frozen.embed import embed, rounded_vectors
from tdcl.frozen.vectors import Vectors
from tdcl.inference.forward import similar_lengths
from tdcl.models.hardware import Hardware
from tdcl.models.heads import ScaledLinear, last_norm_with_bias, old_rows, output_layer
from tdcl.models.loading import body_keys, load_config
from tdcl.models.network import Network
from tdcl.models.pooling import can_pool, pass_through, pooling_of
from tdcl.models.pretrained import Pretrained
from tdcl.objectives.base import Objective, OutputScale, has_head
from tdcl.sampling import Rows

_PENALTY = 4.0  # over the number of classes, since many classes need larger weights to stay apart
_PENALTY_BESIDE_OLD = 0.5  # lower, since a new class must hold its own against the old logits
_ITERATIONS = 60
_ROWS_PER_PART = 1 << 14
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
    if objective.can_offer("numbers") and (scale := objective.output_scale(examples)):
        if not is_trained and output_layer(model).bias is not None:
            return {}
        rows = np.arange(0, len(examples), -(-len(examples) // _ROWS_FOR_UNITS))
        features = _last_inputs(model, objective, train, rows, hardware)
        _fit_units(model, features, torch.from_numpy(np.asarray(examples.targets, np.float64)[rows]), scale)
    elif not options.head_start and all(known):
        return {}
    elif starts_from_vectors(options, model.config):
        vectors = vectors or rounded_vectors(pretrained, model, train, embed(model, train.tokens, hardware), hardware)
        _fit_to_vectors(model.cpu(), vectors, train, weights)
    else:
        features = _last_inputs(model, objective, train, np.arange(len(examples)), hardware)
        if known and not any(known):
            _match_by_answers(output_layer(model), features, examples.class_probabilities())
        _fit_last_layer(model, features, examples.class_probabilities(), weights, keeps_old=bool(known))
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


def _fit_to_vectors(model: Any, vectors: Vectors, train: Encoded, weights: np.ndarray) -> None:
    """Each class's name counts as one more example of it."""
    examples = train.examples
    names = np.flatnonzero([examples.pairs is None and is_wordy(name) for name in examples.label_names])
    pooled = torch.from_numpy(np.concatenate([vectors.examples, vectors.names[names]])).float()
    targets = np.concatenate([examples.class_probabilities(), np.eye(examples.num_outputs, dtype=np.float32)[names]])
    _fit_last_layer(model, pass_through(model, pooled), targets, np.concatenate([weights, np.ones(len(names))]))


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
    layer, origin = output_layer(model), features.mean(dim=0)
    assert isinstance(layer, ScaledLinear)
    answers = (features - origin).double() @ layer.weight[0].double()
    slope = answers @ (labels - labels.mean()) / (answers @ answers) / scale.spread
    layer.weight.copy_(layer.weight.double() * slope.nan_to_num(0))
    if layer.bias is not None:
        layer.bias.zero_()
    if layer.bias is not None or last_norm_with_bias(model):
        layer.set_units(origin=origin, centre=scale.centre, spread=scale.spread)
    else:
        layer.weight.add_((scale.centre.item() / scale.spread - layer.weight @ origin) * _steadiest_direction(features))
        layer.set_units(spread=scale.spread)


def _steadiest_direction(features: Tensor) -> Tensor:
    """Weights whose output is nearly 1 for every row, to stand in for a bias."""
    covariance, mean = features.T.cov(correction=0), features.mean(dim=0)
    covariance.diagonal().add_(covariance.trace() / len(features) + 1e-6)
    direction = torch.linalg.solve(covariance, mean)
    return direction / (direction @ mean)


@torch.no_grad()
def _match_by_answers(layer: nn.Linear, features: Tensor, targets: np.ndarray) -> None:
    """Gives each class the row that speaks most for its examples."""
    logits = layer(features)
    order = linear_sum_assignment(targets.T @ (logits - logits.mean(dim=0)).numpy(), maximize=True)[1]
    for parameter in layer.parameters():
        parameter.copy_(parameter[order])


def _fit_last_layer(
    model: Any, features: Tensor, targets: np.ndarray, weights: np.ndarray, *, keeps_old: bool = False
) -> None:
    """If it `keeps_old`, the regression adds to the layer's present logits, and finds how far to trust them."""
    layer, old, old_spread = output_layer(model), None, 1.0
    if keeps_old:  # at unit spread, so that a temperature that was folded into them does not count
        old = layer(features).detach()
        old /= (old_spread := float(old.var(dim=0, correction=0).mean()) ** 0.5 or 1.0)
    centre = features.mean(dim=0) * (layer.bias is not None)  # with no bias, a shift could not be undone
    scale = (float(features.var(dim=0, correction=0).sum()) + 1e-12) ** -0.5
    weight, bias, trust = logistic_regression(
        features.sub_(centre).mul_(scale),
        torch.from_numpy(targets),
        torch.from_numpy(weights).float(),
        has_bias=layer.bias is not None,
        old_logits=old,
    )
    with torch.no_grad():
        layer.weight.mul_(trust / old_spread).add_(weight * scale)
        if layer.bias is not None:
            layer.bias.mul_(trust / old_spread).add_(bias - scale * weight @ centre)


def logistic_regression(
    features: Tensor, targets: Tensor, weights: Tensor, *, has_bias: bool, old_logits: Tensor | None = None
) -> list[Tensor]:
    """The weights, the bias, and the factor of any old logits. Those bring a bias, so the new one is penalised too."""
    size, classes = targets.shape
    weight = torch.zeros(classes, features.shape[1], requires_grad=True)
    bias, trust = torch.zeros(classes, requires_grad=has_bias), torch.zeros(1, requires_grad=True)
    penalty, penalised = (_PENALTY, [weight]) if old_logits is None else (_PENALTY_BESIDE_OLD, [weight, bias, trust])
    optimizer = torch.optim.LBFGS(
        [weight, bias, trust], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = penalty / classes * torch.stack([part.square().sum() for part in penalised]).sum() / (2 * size)
        total.backward()
        for start in range(0, size, _ROWS_PER_PART):
            rows = slice(start, start + _ROWS_PER_PART)
            logits = nn.functional.linear(features[rows], weight, bias)
            if old_logits is not None:
                logits = logits + trust * old_logits[rows]
            part = nn.functional.cross_entropy(logits, targets[rows], reduction="none") @ weights[rows] / size
            part.backward()
            total = total.detach() + part.detach()
        return total

    optimizer.step(loss)
    return [weight.detach(), bias.detach(), trust.detach()]
