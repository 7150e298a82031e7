"""Keeps a frozen model's vector of each text, so that no round of labelling embeds a text again.

A vector is found by a digest of its text, so the files may grow, shrink or be sorted in between.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples
from tdcl.data.tokens import concatenated_ranges
from tdcl.job import Job
from tdcl.messages import log
from tdcl.progress import showing_progress
from tdcl.stages.context import Context
from tdcl.stages.identity import model_digest
from tdcl.stages.probe import Probe
from tdcl.storage import reading, replacing, short_hash

_ROWS_PER_FILE = 4096

Content = tuple[str, ...]


def kept_vectors(context: Context, probe: Probe, contents: Sequence[Content]) -> NDArray[np.float16]:
    """[content, dimension], by the probe's model. A pass that is stopped carries on."""
    if model_digest(model := probe.job.training.model) is None:
        probe.check(context)  # downloads the weights, by which the vectors are known
    folder, keys = _folder(probe.job), np.array(list(map(_key_of, contents)), np.uint64)
    stored = np.concatenate([keys[:0], *(_read(path)["key"] for path in folder.glob("*.npy"))])
    distinct, firsts = np.unique(keys, return_index=True)
    if len(missing := np.sort(firsts[~np.isin(distinct, stored)])):
        probe.check(context)
        log.info("Texts for %s to embed: %s. Their vectors are kept in %s", model, f"{len(missing):,}", folder)
        with showing_progress("Embedding", 0, len(missing)) as show:
            for start in range(0, len(missing), _ROWS_PER_FILE):
                rows = missing[start : start + _ROWS_PER_FILE]
                _write(folder, keys[rows], _embed(context, probe, [contents[row] for row in rows.tolist()]))
                show(start + len(rows), "")
    return _gathered(folder, keys)


def _folder(job: Job) -> Path:
    options, runtime = job.training, job.runtime
    identity = short_hash([options.model, model_digest(options.model), options.max_length, options.precision])
    return Path(runtime.teachers_dir or Path(runtime.save_dir or "runs") / "review") / f"vectors-{identity}"


def _key_of(content: Content) -> int:
    return int.from_bytes(hashlib.blake2b(json.dumps(content).encode(), digest_size=8).digest())


def _embed(context: Context, probe: Probe, contents: Sequence[Content]) -> NDArray[np.float16]:
    from tdcl.frozen.embed import embed

    pretrained, train = context.pretrained(probe.job), probe.splits.train
    texts, *pairs = map(list, zip(*contents, strict=True))
    examples = Examples(texts=texts, pairs=next(iter(pairs), None), label_names=train.label_names)
    tokens = pretrained.objective.encode(examples, pretrained.tokenizer, pretrained.max_length).tokens
    vectors, largest = embed(pretrained.borrow(train).model, tokens, context.hardware(probe.job)), np.finfo("f2").max
    return vectors.numpy().clip(-largest, largest).astype(np.float16)


def _write(folder: Path, keys: NDArray[np.uint64], vectors: NDArray[np.float16]) -> None:
    records = np.empty(len(keys), [("key", "<u8"), ("vector", "<f2", vectors.shape[1:])])
    records["key"], records["vector"] = keys, vectors
    path = folder / f"{hashlib.sha256(keys.tobytes()).hexdigest()[:16]}.npy"
    with replacing(path) as temporary, temporary.open("wb") as stream:
        np.save(stream, records)


def _read(path: Path) -> NDArray[Any]:
    with reading(path, "Delete it, and its texts will be embedded again."):
        return np.load(path)


def _gathered(folder: Path, keys: NDArray[np.uint64]) -> NDArray[np.float16]:
    order, vectors = np.argsort(keys), None
    ordered = keys[order]
    for records in map(_read, sorted(folder.glob("*.npy"))):
        starts, ends = (np.searchsorted(ordered, records["key"], side) for side in ("left", "right"))
        if (ends > starts).any():
            vectors = np.empty((len(keys), records["vector"].shape[1]), np.float16) if vectors is None else vectors
            vectors[order[concatenated_ranges(starts, ends - starts)]] = records["vector"].repeat(ends - starts, axis=0)
    assert vectors is not None
    return vectors
