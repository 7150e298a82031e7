"""Starts a classifier's head from a logistic regression on the frozen model (Kumar et al. 2022).

A new head is random, and a small file has too few steps to train it.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tdcl.data.labels import is_wordy
from tdcl.data.tokens import Encoded
from tdcl.job import Job
from tdcl.models.heads import output_layer
from tdcl.models.loading import body_keys
from tdcl.models.network import Network
from tdcl.models.pooling import can_pool, pass_means_through
from tdcl.runs.vectors import Vectors
from tdcl.training.context import Context
from tdcl.training.evaluation import similar_lengths
from tdcl.training.hardware import Hardware
from tdcl.training.vectors import embed, rounded_vectors

_PENALTY = 4.0  # over the number of classes, since many classes need larger weights to stay apart
_ITERATIONS = 60
_ROWS_PER_PART = 1 << 14


def fit_head(
    context: Context, job: Job, model: Any, train: Encoded, weights: np.ndarray, probe: Path | None
) -> dict[str, Tensor]:
    """Returns the head's weights. If it `pools`, they expect its pooling layer, which is yet to be added."""
    hardware = Hardware.choose(job.runtime.device, job.training.precision)
    if pools(job, model.config):
        if probe:
            vectors = Vectors.load(probe)
        else:
            vectors = rounded_vectors(context, job, train.examples, model, embed(model, train.tokens, hardware))
        _fit_to_means(model.cpu(), vectors, train, weights)
    else:
        _fit_in_place(Network(model, job.objective_for(train.examples)), train, weights, hardware)
    body = body_keys(model.cpu())
    return {name: weight.detach() for name, weight in model.named_parameters() if name not in body}


def pools(job: Job, config: Any) -> bool:
    """An adapter must fit the pretrained model, so with one, no layer is added."""
    return can_pool(config) and not job.training.lora_rank


def _fit_to_means(model: Any, vectors: Vectors, train: Encoded, weights: np.ndarray) -> None:
    """Each class's name counts as one more example of it."""
    examples = train.examples
    names = np.flatnonzero([examples.pairs is None and is_wordy(name) for name in examples.label_names])
    means = torch.from_numpy(np.concatenate([vectors.examples, vectors.names[names]])).float()
    targets = np.concatenate([examples.class_probabilities(), np.eye(examples.num_outputs, dtype=np.float32)[names]])
    _fit_last_layer(model, pass_means_through(model, means), targets, np.concatenate([weights, np.ones(len(names))]))


def _fit_in_place(network: Network, train: Encoded, weights: np.ndarray, hardware: Hardware) -> None:
    """The last layer is fitted to whatever reaches it now."""
    layer = output_layer(network.to(hardware.device).eval().model)
    features = torch.empty(len(train.examples), layer.in_features)
    # A decoder's layer runs on every token, and the model then picks one. Passing the input on lets it pick that.
    hook = layer.register_forward_hook(lambda _, inputs, __: inputs[0])
    with torch.no_grad(), hardware.autocast(), hook:
        for rows in similar_lengths(np.diff(train.tokens.offsets), hardware):
            features[rows] = network.score_sequences(network.prepare(train.tokens, rows)).float().cpu()
    _fit_last_layer(network.model.cpu(), features, train.examples.class_probabilities(), weights)


def _fit_last_layer(model: Any, features: Tensor, targets: np.ndarray, weights: np.ndarray) -> None:
    layer = output_layer(model)
    centre = features.mean(dim=0) * (layer.bias is not None)  # with no bias, a shift could not be undone
    scale = (float(features.var(dim=0, correction=0).sum()) + 1e-12) ** -0.5
    weight, bias = logistic_regression(
        features.sub_(centre).mul_(scale),
        torch.from_numpy(targets),
        torch.from_numpy(weights).float(),
        has_bias=layer.bias is not None,
    )
    with torch.no_grad():
        layer.weight.copy_(weight * scale)
        if layer.bias is not None:
            layer.bias.copy_(bias - scale * weight @ centre)


def logistic_regression(features: Tensor, targets: Tensor, weights: Tensor, *, has_bias: bool) -> list[Tensor]:
    size, classes = targets.shape
    weight = torch.zeros(classes, features.shape[1], requires_grad=True)
    bias = torch.zeros(classes, requires_grad=has_bias)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = _PENALTY / classes * weight.square().sum() / (2 * size)
        total.backward()
        for start in range(0, size, _ROWS_PER_PART):
            rows = slice(start, start + _ROWS_PER_PART)
            logits = nn.functional.linear(features[rows], weight, bias)
            part = nn.functional.cross_entropy(logits, targets[rows], reduction="none") @ weights[rows] / size
            part.backward()
            total = total.detach() + part.detach()
        return total

    optimizer.step(loss)
    return [weight.detach(), bias.detach()]
