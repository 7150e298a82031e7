"""Runs a model on a whole split. Each example is evaluated once, whatever the number of processes."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from tdcl.data.tokens import Encoded
from tdcl.models.distributed import Processes
from tdcl.models.hardware import Hardware
from tdcl.models.network import Network
from tdcl.sampling import Rows

_TOKENS_PER_CPU_BATCH, _TOKENS_PER_GPU_BATCH = 2048, 8192


def run_model(
    network: Network, data: Encoded, hardware: Hardware, processes: Processes, *, observe: bool = False, scale: int = 1
) -> NDArray[np.float32]:
    """Each example's or mark's outputs with dropout off, or with `observe` what a teacher records of them.

    Batches are `scale` times their usual size.
    """
    if data.marks is not None and not len(data.marks.places):  # prompts that have yet to be answered
        return np.zeros((len(data.examples), 1), np.float32)
    lengths = np.diff(data.tokens.example_offsets)
    batches = list(within_budget(lengths, scale * token_budget(hardware)))[processes.rank :: processes.size]
    was_training, results = network.training, []
    network.eval()
    # One autocast region for all batches, so that each weight is cast once.
    with torch.no_grad(), hardware.autocast():
        for rows in batches:
            batch = network.collate(data, rows)
            outputs = network(batch)
            results.append(network.observe(outputs, batch) if observe else outputs)
    network.train(was_training)
    mine = (np.concatenate(batches), torch.cat(results).cpu().numpy()) if batches else None
    rows, values = map(np.concatenate, zip(*filter(None, processes.gather(mine)), strict=True))
    if data.marks is not None and len(values) > len(rows):
        rows = np.repeat(rows, data.marks.counts(rows))
    return values[np.argsort(rows, kind="stable")]


def token_budget(hardware: Hardware) -> int:
    return _TOKENS_PER_CPU_BATCH if hardware.device.type == "cpu" else _TOKENS_PER_GPU_BATCH


def similar_lengths(lengths: Rows, hardware: Hardware, *, for_training: bool = False) -> Iterator[Rows]:
    """Batches that need little padding."""
    return within_budget(
        lengths, token_budget(hardware) // (2 if for_training and hardware.device.type == "cpu" else 1)
    )


def within_budget(lengths: Rows, budget: int) -> Iterator[Rows]:
    """Groups of at most `budget` tokens once padded, or of one example. The longest come first."""
    order = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(order):
        count = max(1, budget // int(lengths[order[start]]))
        yield order[start : start + count]
        start += count
