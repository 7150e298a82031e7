"""Records a teacher's dynamics, holding one epoch in memory at a time."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples
from tdcl.difficulty.dynamics import Dynamics, discard_epochs, save_epoch
from tdcl.sampling import Rows


class EpochRecorder:
    def __init__(self, folder: Path, examples: Examples) -> None:
        self._folder = folder
        self._examples = examples
        self.logits = np.full((len(examples), examples.num_outputs), np.nan, np.float32)

    def start(self, whole_epochs: int) -> None:
        """Prepares the folder, dropping any epoch written after the checkpoint that training starts from."""
        if whole_epochs:
            discard_epochs(self._folder, whole_epochs)
            return
        examples = self._examples
        Dynamics(
            ids=examples.ids,
            gold=examples.labels,
            label_names=examples.output_names,
            logits=[],
            fingerprint=examples.fingerprint,
            multiple_choice=examples.choices is not None,
            texts=examples.display_texts(),
            lines=examples.lines,
        ).save(self._folder)

    def add(self, rows: Rows | slice, logits: NDArray[Any]) -> None:
        self.logits[rows] = logits

    def end_epoch(self, epoch: int) -> None:
        save_epoch(self._folder, epoch, self.logits)
        self.logits.fill(np.nan)
