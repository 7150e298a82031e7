"""Takes the fast path only once it has agreed with the stock one, on this model, device and precision."""

import copy
import logging
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tdcl.data.ragged import concatenated_ranges, offsets_of
from tdcl.data.tokens import Tokens
from tdcl.errors import first_line
from tdcl.models.distributed import Processes
from tdcl.models.fast.families import fast_kind, make_network
from tdcl.models.hardware import Hardware
from tdcl.models.loading import longest_input
from tdcl.models.network import Network
from tdcl.objectives import Objective
from tdcl.objectives.per_token import PerToken

log = logging.getLogger(__name__)

_LENGTHS = (23, 80, 5, 42)  # short, uneven and unsorted, and one longer than ModernBERT's window
_TOLERANCES = {"fp32": 0.002, "fp16": 0.01, "bf16": 0.05}
_FINER = {"bf16": "fp16", "fp16": "fp32"}  # frozen weights may be held in bf16, and then need some autocast

_Results = dict[str, Sequence[Tensor]]


def network_to_train(
    model: Any,
    objective: Objective,
    legs: Sequence[Tokens],
    hardware: Hardware,
    processes: Processes,
    *,
    fast: bool,
    resumes: bool,
) -> Network:
    """A run that resumes is not checked again, since its checkpoint fits only the path that it began on."""
    ids = np.concatenate([tokens.ids for tokens in legs])
    if resumes or not (fast and fast_kind(model.config, objective)):
        return make_network(model, objective, ids, fast=fast).to(hardware.device)
    return _checked(model, objective, ids, _sample_of(legs[0]), hardware, processes)


def network_to_predict(model: Any, objective: Objective, hardware: Hardware, *, fast: bool) -> Network:
    """Only the outputs are compared, on made-up tokens."""
    if not (fast and fast_kind(model.config, objective)):
        return Network(model, objective).to(hardware.device)
    rng, limit = np.random.default_rng(0), longest_input(model)
    sample = Tokens.of([rng.integers(model.config.vocab_size, size=length)[:limit] for length in _LENGTHS])
    with torch.no_grad():
        return _checked(model, objective, np.empty(0, np.int64), sample, hardware, Processes())


def _sample_of(tokens: Tokens) -> Tokens:
    """A few sequences, cut short so that the check costs the same whatever the data."""
    sequences = np.linspace(0, len(tokens.offsets) - 2, len(_LENGTHS), dtype=np.int64)
    starts, ends = tokens.offsets[sequences], tokens.offsets[sequences + 1]
    lengths = np.minimum(ends - starts, _LENGTHS)
    sources = concatenated_ranges(starts, lengths)
    sources[lengths.cumsum() - 1] = ends - 1  # without its end token, a model may magnify rounding
    type_ids = None if tokens.type_ids is None else tokens.type_ids[sources]
    return Tokens(tokens.ids[sources], type_ids, offsets_of(lengths), np.arange(len(lengths) + 1), 0)


def _checked(
    model: Any, objective: Objective, training_ids: np.ndarray, sample: Tokens, hardware: Hardware, processes: Processes
) -> Network:
    # The fast path changes the model's modules. This twin keeps the stock ones, around the same weights.
    stock = Network(copy.deepcopy(model, {id(weight): weight for weight in model.parameters()}), objective)
    network, fault = stock, None
    try:
        network = make_network(model, objective, training_ids, fast=True).to(hardware.device)
        fault = _disagreement(network, stock, sample, hardware)
    except Exception as error:
        fault = f"it failed with {type(error).__name__}: {first_line(error)}"
    if fault := next(filter(None, processes.gather(fault)), None):
        log.warning("The fast path did not pass its check (%s), so this run takes the stock path.", fault)
        return stock.to(hardware.device)
    return network


def _disagreement(fast: Network, stock: Network, sample: Tokens, hardware: Hardware) -> str | None:
    table = fast.model.get_input_embeddings().weight  # its rows may be trimmed
    names = [name for name, weight in fast.named_parameters() if weight.requires_grad and weight is not table]
    expected, tolerance = _results(stock, names, sample, hardware), _TOLERANCES[hardware.precision]
    gaps = _gaps(_results(fast, names, sample, hardware), expected)
    over = [what for what, gap in gaps.items() if gap > tolerance]
    if over and hardware.precision in _FINER:
        # Some models magnify rounding on either path: in bf16, ModernBERT's gradients move by a fifth.
        finer = replace(hardware, precision=_FINER[hardware.precision])
        rounding = _gaps(_results(stock, names, sample, finer), expected)
        over = [what for what in over if not gaps[what] <= 3 * rounding[what] < math.inf]
    return f"its {over[0]} differ from the stock path's by {gaps[over[0]]:.1%}" if over else None


def _results(network: Network, names: Sequence[str], sample: Tokens, hardware: Hardware) -> _Results:
    """With dropout off. It leaves no gradient behind, and draws from no generator of torch's."""
    was_training = network.training
    network.to(hardware.device).eval()
    marked = np.arange(0, len(sample.ids), 8) if isinstance(network.objective, PerToken) else None
    with hardware.autocast():
        logits = network.score_sequences(network.prepare(sample, np.arange(len(sample)), marked)).float().flatten()
    network.train(was_training)
    if not torch.is_grad_enabled():
        return {"outputs": [logits]}
    # Not the loss, whose gradient may be all rounding where the model is already right.
    direction = np.random.default_rng(0).standard_normal(len(logits), np.float32) / len(logits) ** 0.5
    weights = [network.get_parameter(name) for name in names]
    gradients = torch.autograd.grad(logits, weights, network.put(direction), materialize_grads=True)
    return {"outputs": [logits.detach()], "gradients": gradients}


def _gaps(results: _Results, expected: _Results) -> dict[str, float]:
    """As shares of the expected norm, or of 1 if that is less. What overflows on the stock path cannot be judged."""
    gaps = {}
    for what, tensors in expected.items():
        gap, size = _norm(map(torch.sub, results[what], tensors)), _norm(tensors)
        if math.isfinite(size):
            gaps[what] = math.inf if math.isnan(gap) else gap / max(size, 1)
    return gaps


def _norm(tensors: Iterable[Tensor]) -> float:
    return torch.stack([tensor.norm() for tensor in tensors]).norm().item()
