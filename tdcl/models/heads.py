"""A head's last layer: the units that it learns in, and how a trained one is carried over to new classes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from tdcl.data.labels import class_positions, label_key
from tdcl.errors import listing
from tdcl.objectives.base import OutputScale, output_names


class ScaledLinear(nn.Linear):
    """Learns in standard units, and answers in the label's own. It runs in fp32: bf16 cannot tell 2024 from 2026."""

    origin: Tensor  # of its inputs
    centre: Tensor
    spread: Tensor

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cuda" if input.is_cuda else "cpu", enabled=False):
            return super().forward(input.float() - self.origin) * self.spread + self.centre

    def set_units(self, *, origin: Any = 0.0, centre: Any = 0.0, spread: float = 1.0, persistent: bool = True) -> None:
        for name, value, size in (
            ("origin", origin, self.in_features),
            ("centre", centre, self.out_features),
            ("spread", spread, 1),
        ):
            self.register_buffer(name, self.weight.new_zeros(size) + torch.as_tensor(value).to(self.weight), persistent)


def scale_outputs(model: Any, scale: OutputScale | None = None) -> None:
    """With no `scale`, only the precision changes. A layer with no bias starts with no centre."""
    layer: Any = output_layer(model)
    layer.__class__ = ScaledLinear
    layer.set_units(
        centre=scale.centre if scale and layer.bias is not None else 0.0, spread=scale.spread if scale else 1
    )


@torch.no_grad()
def fold_scale(model: Any) -> bool:
    """Moves any scale into the weights, where plain transformers finds it. Says whether there was one."""
    layers = [layer for layer in model.modules() if isinstance(layer, ScaledLinear)]
    for layer in layers:
        for weights in layer.parameters():
            weights.mul_(layer.spread)
        if (shift := layer.centre.cpu() - layer.weight.cpu().double() @ layer.origin.cpu().double()).any():
            shift_outputs(model, shift)
        layer.set_units(persistent=False)
    return bool(layers)


def can_shift(model: Any) -> bool:
    layer = output_layer(model)
    return layer.bias is not None or (bool(last_norm_with_bias(model)) and layer.out_features <= layer.in_features)


@torch.no_grad()
def shift_outputs(model: Any, shift: Tensor) -> None:
    layer = output_layer(model)
    if layer.bias is not None:
        layer.bias.add_(shift.to(layer.bias))
    else:
        bias = model.get_submodule(last_norm_with_bias(model)).bias
        bias.add_((layer.weight.cpu().double().pinverse() @ shift).to(bias))


@torch.no_grad()
def shrink_outputs(model: Any, factor: float) -> None:
    """A scaled layer's move towards its centre."""
    for weights in output_layer(model).parameters():
        weights.mul_(factor)


def output_layer(model: Any) -> nn.Linear:
    """The layer that has a row for each class."""
    body = set(model.base_model.modules())
    return [module for module in model.modules() if isinstance(module, nn.Linear) and module not in body][-1]


def last_norm_with_bias(model: Any) -> str | None:
    """A decoder's head has no bias, but the norm just before it may have one that can serve, as in GPT-2."""
    name, last = [(name, part) for name, part in model.base_model.named_children() if list(part.parameters())][-1]
    return f"{model.base_model_prefix}.{name}" if isinstance(last, nn.LayerNorm) and last.bias is not None else None


def old_rows(config: Any, names: Sequence[str]) -> list[int | None]:
    """The row of each of these classes in a trained head, by name. A lone logit z is the pair (0, z) of 0 and 1."""
    known = output_names(config)
    if len(known) == 1 and len(names) == 2:
        known = [] if config.problem_type == "regression" else ["0", "1"]
    positions = class_positions(known)
    return [positions.get(label_key(name)) for name in names]


@torch.no_grad()
def carry_head_over(trained: Any, model: Any, name: str) -> list[str]:
    """Gives each of `model`'s classes its row in `trained`, or zeros. Says what became of any that do not match."""
    old_names, new_names = output_names(trained.config), output_names(model.config)
    has_one_answer = model.config.problem_type == "single_label_classification"
    old_layer: list[Tensor] = list(output_layer(trained).parameters())
    rows = old_rows(trained.config, new_names)
    unmatched = [label for label, row in zip(new_names, rows, strict=True) if row is None]
    if len(old_names) == 1 and len(new_names) == 2:
        old_layer = [torch.cat([torch.zeros_like(weights), weights]) for weights in old_layer]
    fate = f"Its head keeps those that the data has too, and learns {listing(unmatched, 5)} anew"
    if unmatched == new_names:
        fate = "The data has none of them, so the last layer of its head starts afresh"
        if has_one_answer and len(old_layer[0]) == len(new_names):
            rows = list(range(len(new_names)))
            fate = "The data has other names, so the training rows decide which class is which"
    for old_weights, new_weights in zip(old_layer, output_layer(model).parameters(), strict=True):
        for new_row, old_row in enumerate(rows):
            new_weights[new_row] = 0 if old_row is None else old_weights[old_row]
    return [f"{name} was trained on the classes {listing(old_names, 5)}. {fate}."] if unmatched else []
