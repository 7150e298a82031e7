"""A probe's linear heads, which are kept so that it can answer on any later test set."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from tdcl.data.ragged import concatenated_ranges
from tdcl.data.tokens import Encoded, Tokens
from tdcl.sampling import Rows, shuffled
from tdcl.storage import reading, replacing

FOLDS = 5
HEADS_FILE = "heads.npz"

_BAG_WIDTH = 1024


class Heads(nn.Module):
    """Maps rows of `data` to logits [example, class, head]. It standardises their `vectors` in place."""

    def __init__(self, state: Mapping[str, Tensor], vectors: Tensor, data: Encoded) -> None:
        super().__init__()
        self.data, self._state = data, state
        self.weight, self.bias = nn.Parameter(state["weight"]), nn.Parameter(state["bias"])
        self._vectors = nn.functional.normalize(vectors.sub_(state["mean"]).div_(state["spread"] + 1e-6), out=vectors)
        self._bag = _BagOfTokens(data.tokens, state["rarities"], state["columns"]) if "rarities" in state else None
        self._sequences_each = _sequences_each(data)

    @classmethod
    def untrained(cls, vectors: Tensor, train: Encoded) -> "Heads":
        """One for each fold."""
        spread, mean = torch.std_mean(vectors, dim=0, correction=0)
        outputs = FOLDS * train.examples.num_outputs // _sequences_each(train)
        # Which words occur says much about a single text, and little about how two texts relate.
        bag = _BagOfTokens.fitted(train.tokens) if len(train.examples.content(0)) == 1 else {}
        weight = torch.zeros(outputs, vectors.shape[1] + (_BAG_WIDTH if bag else 0))
        return cls(
            {"mean": mean, "spread": spread, "weight": weight, "bias": torch.zeros(outputs), **bag}, vectors, train
        )

    @classmethod
    def load(cls, folder: Path, vectors: Tensor, data: Encoded) -> "Heads":
        with reading(folder / HEADS_FILE), np.load(folder / HEADS_FILE) as stored:
            return cls({name: torch.from_numpy(values) for name, values in stored.items()}, vectors, data)

    def save(self, folder: Path) -> None:
        """As one head, the mean of the folds'."""
        means = {name: part.detach().unflatten(0, (-1, FOLDS)).mean(1) for name, part in self.named_parameters()}
        with replacing(folder / HEADS_FILE) as temporary, temporary.open("wb") as stream:
            np.savez(
                stream, allow_pickle=False, **{name: part.numpy() for name, part in {**self._state, **means}.items()}
            )

    def forward(self, rows: Rows) -> Tensor:
        sequences, exists = self.data.tokens.sequence_grid(rows, self._sequences_each)
        features = self._vectors[torch.from_numpy(sequences)]
        if self._bag:
            features = torch.cat([features, self._bag(rows)[:, None]], dim=2)
        logits = nn.functional.linear(features, self.weight, self.bias)
        logits = logits.masked_fill(torch.from_numpy(~exists)[..., None], -torch.inf)
        return logits.view(len(rows), self.data.examples.num_outputs, -1)


def _sequences_each(data: Encoded) -> int:
    """An example is one sequence with a logit for each class, or a sequence for each of its logits."""
    return int(np.diff(data.tokens.first_sequence).max())


class _BagOfTokens:
    """Token counts weighted by rarity, at unit length. Tokens share columns, with random signs, in order of count."""

    def __init__(self, tokens: Tokens, rarities: Tensor, columns: Tensor) -> None:
        unseen = (0, max(0, int(tokens.ids.max()) + 1 - len(columns)))
        self._tokens, self._weights, self._columns = tokens, np.pad(rarities, unseen), np.pad(columns, unseen)

    @staticmethod
    def fitted(tokens: Tokens) -> dict[str, Tensor]:
        counts = np.bincount(tokens.ids)
        signs = shuffled(np.arange(len(counts)), seed=0) % 2 * 2 - 1
        rarities = np.log1p(len(tokens) / np.maximum(counts, 1)) * (counts > 1) * signs
        columns = np.argsort(np.argsort(-counts, kind="stable")) % _BAG_WIDTH
        return {"rarities": torch.from_numpy(rarities), "columns": torch.from_numpy(columns)}

    def __call__(self, rows: Rows) -> Tensor:
        starts = self._tokens.offsets[rows]
        lengths = self._tokens.offsets[rows + 1] - starts
        ids = self._tokens.ids[concatenated_ranges(starts, lengths)]
        cells = np.repeat(np.arange(len(rows)) * _BAG_WIDTH, lengths) + self._columns[ids]
        bags = np.bincount(cells, self._weights[ids], len(rows) * _BAG_WIDTH).reshape(len(rows), -1)
        return nn.functional.normalize(torch.from_numpy(bags).float())
