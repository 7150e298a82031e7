"""One optimizer update on one global batch. Nothing here waits for the device."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from tdcl.data.examples import Examples
from tdcl.data.tokens import Tokens
from tdcl.models.network import Network
from tdcl.sampling import Rows, derive_seed
from tdcl.settings import TrainingOptions
from tdcl.training.hardware import Hardware
from tdcl.training.world import World


@dataclass(frozen=True)
class Encoded:
    """A split with its tokens."""

    examples: Examples
    tokens: Tokens


@dataclass(frozen=True)
class Outcome:
    """This process's part of a step. The tensors are still on the device."""

    rows: Rows
    logits: Tensor
    loss: Tensor  # its share of the global batch's mean


class Updater:
    def __init__(
        self, network: Network, data: Encoded, options: TrainingOptions, hardware: Hardware, world: World
    ) -> None:
        self._network = network
        self._data = data
        self._options = options
        self._hardware = hardware
        self._world = world
        self._budget = options.budget(len(data.examples))
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        groups = [
            {"params": [p for p in self._parameters if p.ndim > 1], "weight_decay": options.weight_decay},
            {"params": [p for p in self._parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW(groups, lr=options.lr, eps=1e-8, fused=True)
        self.scaler = torch.amp.GradScaler(hardware.device.type, enabled=hardware.precision == "fp16")
        self._module: Any = network
        if world.size > 1:
            self._module = DistributedDataParallel(
                network,
                broadcast_buffers=False,
                gradient_as_bucket_view=True,
                find_unused_parameters=network.path == "stock",
            )

    def learning_rate(self, step: int) -> float:
        """Steps count from 0."""
        warmup = int(self._options.warmup * self._budget)
        share = (step + 1) / warmup if step < warmup else (self._budget - step) / (self._budget - warmup)
        return self._options.lr * share

    def update(self, step: int, batch: Rows) -> Outcome:
        world = self._world
        self._hardware.seed(derive_seed(self._options.seed, "dropout", step, world.rank))
        rows = batch[world.rank :: world.size]
        # A process with no rows must still join the reduction, so it runs one example at weight zero.
        parts = np.array_split(rows, min(self._options.update_freq, len(rows))) if len(rows) else [batch[:1]]
        weight = bool(len(rows)) / len(batch)
        losses, logits = [], []
        for part in parts:
            with self._module.no_sync() if world.size > 1 and part is not parts[-1] else nullcontext():
                part_logits, loss = self._forward(part)
                # DDP divides the summed gradients by the number of processes.
                self.scaler.scale(loss * (weight * world.size)).backward()
            losses.append(loss.detach())
            logits.append(part_logits.detach())
        self._step(self.learning_rate(step))
        return Outcome(rows, torch.cat(logits)[: len(rows)], torch.stack(losses).sum() * weight)

    def _forward(self, rows: Rows) -> tuple[Tensor, Tensor]:
        examples = self._data.examples
        batch = self._network.collate(self._data.tokens, rows, examples.num_outputs)
        with self._hardware.autocast():
            logits = self._module(batch)
        return logits, nn.functional.cross_entropy(logits, self._network.put(examples.labels[rows]), reduction="sum")

    def _step(self, learning_rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        if self._options.clip_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self._parameters, self._options.clip_norm, foreach=True)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self._network.zero_grad()
