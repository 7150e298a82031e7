import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from sklearn.preprocessing import MultiLabelBinarizer

from tdcl import Examples
from tdcl.config.components import Components
from tdcl.config.fields import as_flags
from tdcl.models.loading import load_for_training
from tdcl.objectives import implied_objective
from tdcl.resolve import resolve
from tdcl.tasks.demo import _TOPICS

ROOT = Path(__file__).parent.parent


def resolved(task, **options):
    """With a model named, since the default one would be looked up on the hub."""
    return resolve({"task": task, "model": "never-loaded", **options})


def load(task, **options):
    return resolved(task, **options)[1]


def objective_of(options):
    return Components.of(options).chosen("objective")


def tickets(seed, sizes=(70, 50, 4)):
    """Three words of each row's own topic, and one of any."""
    rng, topics = np.random.default_rng(seed), {name: words.split()[:5] for name, words in _TOPICS.items()}
    labels = rng.permutation(np.repeat(list(topics)[: len(sizes)], sizes)).tolist()
    anything = [word for words in topics.values() for word in words]
    texts = [" ".join([*rng.choice(topics[label], 3), rng.choice(anything), f"{seed}"]) for label in labels]
    return {"text": texts, "label": labels}


def foreign(seed, size, letters="qxzjk"):
    """Texts in no known language."""
    rng = np.random.default_rng(seed)
    return [" ".join("".join(rng.choice(list(letters), 3)) for _ in range(2)) for _ in range(size)]


def classifier(name, label_names=()):
    """With a new head for these classes, or for multiple choice if there are none."""
    examples = Examples(texts=["a"], label_names=label_names)
    return load_for_training(name, implied_objective(has_choices=not label_names), examples, seed=1).model


def weights(folder):
    return load_file(Path(folder, "best/model.safetensors"))


def timeless_log(folder):
    lines = map(json.loads, Path(folder, "log.jsonl").read_text().splitlines())
    return [{key: value for key, value in line.items() if key not in ("elapsed", "train_seconds")} for line in lines]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def torchrun(*words, **options):
    """Two real processes on loopback."""
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    command = [sys.executable, *launcher, *map(str, words), *as_flags(options)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=400, env=loopback_env())
    assert result.returncode == 0, result.stderr
    return result


def loopback_env(**more):
    return os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0", **more}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def labelled(objective, seed=0, size=33):
    """A table for this objective's default columns, whose labels follow from the words."""
    rng, topics = (
        np.random.default_rng(seed),
        {word: name for name, words in list(_TOPICS.items())[:3] for word in words.split()[:3]},
    )
    rows = [rng.choice(list(topics), rng.integers(1, 7)).tolist() for _ in range(size)]
    texts, first = [" ".join([*words, str(seed)]) for words in rows], next(iter(topics.values()))
    return {
        "multi-label": {"text": texts, "labels": [sorted({topics[word] for word in words}) for words in rows]},
        "regression": {
            "text": texts,
            "label": [2000 + 3.5 * sum(topics[word] == first for word in words) for words in rows],
        },
        "token-classification": {
            "tokens": [[*words, f"x{seed}y"] for words in rows],
            "labels": [
                [*("O" if topics[word] == first else f"B-{topics[word]}" for word in words), "O"] for words in rows
            ],
        },
        "causal-lm": {"prompt": texts, "response": [" ".join(words[: 1 + len(words) // 3]) for words in rows]},
    }[objective]


def stock_batch(objective, examples, tokenizer):
    """As transformers' own examples make it."""
    if objective == "causal-lm":
        prompts = tokenizer([text + "\n" for text in examples.texts])["input_ids"]
        replies = [[*ids, 2] for ids in tokenizer(list(examples.targets), add_special_tokens=False)["input_ids"]]
        rows = [{"input_ids": p + r, "labels": [-100] * len(p) + r} for p, r in zip(prompts, replies, strict=True)]
        return transformers.DataCollatorForTokenClassification(tokenizer)(rows)
    if objective == "token-classification":
        rows = []
        for words, tags in zip(examples.parts, examples.targets, strict=True):
            encoded = tokenizer(words, is_split_into_words=True)
            owners = encoded.word_ids()
            is_first = [
                word is not None and word != before for word, before in zip(owners, [None, *owners], strict=False)
            ]
            labels = [
                examples.label_names.index(tags[w]) if first else -100
                for w, first in zip(owners, is_first, strict=True)
            ]
            rows.append({**encoded, "labels": labels})
        return transformers.DataCollatorForTokenClassification(tokenizer)(rows)
    labels = examples.targets
    if objective == "multi-label":
        labels = MultiLabelBinarizer(classes=examples.label_names).fit_transform(labels)
    return {
        **tokenizer(list(examples.texts), padding=True, return_tensors="pt"),
        "labels": torch.tensor(labels).float(),
    }
