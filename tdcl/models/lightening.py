"""Two ways to make a training step cheaper: no backward pass through the lowest layers, and no dropout."""

from itertools import takewhile
from typing import Any

from torch import nn

from tdcl.errors import UserError


def lowest_weights(model: Any, num_layers: int, name: str) -> list[nn.Parameter]:
    """Those of the embeddings and of this many layers."""
    body, depth = model.base_model, getattr(model.config, "num_hidden_layers", None)
    layers = next((part for part in body.modules() if isinstance(part, nn.ModuleList) and len(part) == depth), None)
    if layers is None:
        raise UserError(f"tdcl cannot tell the layers of {name} apart. Drop --frozen-layers.")
    if num_layers >= len(layers):
        raise UserError(f"--frozen-layers is {num_layers}, but {name} has {len(layers)}. Leave at least one to train.")
    first_trained = next(layers[num_layers].parameters())
    return list(takewhile(lambda weight: weight is not first_trained, body.parameters()))


def turn_off_dropout(model: nn.Module) -> None:
    """A fused attention keeps its rate as a number. The config stays, so the saved model has its usual rates."""
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        for name, value in list(vars(module).items()):
            if "dropout" in name and isinstance(value, float):
                setattr(module, name, 0.0)
