"""What a user would try instead of tdcl. For each metric, a rival chooses its settings and thresholds on dev."""

import copy
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import torch
import transformers
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_union
from workloads import stock_row

from tdcl import Examples, Splits
from tdcl.metrics.goal import Goal
from tdcl.models.hardware import Hardware

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_MAX_LENGTH = 128
_BATCH = 32
_EVALUATION_BATCH = 128
_LEAST_STEPS = {"multi-label": 400, "token-classification": 300}  # three epochs would starve a small file
_LEAST_STEPS_OTHERWISE = 150
_EVALUATIONS = 5

_vectors: dict[str, np.ndarray] = {}

Figures = dict[str, dict[str, float]]  # by metric, on "dev" and on "test"
Model = Callable[[str], np.ndarray]  # gives its outputs on the split of this name


@dataclass(frozen=True)
class Contest:
    splits: Splits
    goal: Goal  # its shown metrics are the ones that count

    @property
    def examples(self) -> dict[str, Examples]:
        return {"train": self.splits.train, "dev": self.splits.dev, "test": self.splits.test["test"]}

    def best_of(self, models: Sequence[Model]) -> Figures:
        models, figures = list(map(cache, models)), {}
        for metric in self.goal.shown:

            def score(model: Model, split: str, metric: Any = metric) -> float:
                objective = self.goal.objective.fitted_to(model("dev"), self.splits.dev, metric.name)
                return float(metric.compute(objective.predict(model(split), self.examples[split])))

            best = max(models, key=partial(score, split="dev"))
            figures[metric.name] = {split: score(best, split) for split in ("dev", "test")}
        return figures


@cache
def _tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(MODEL)


def sentence_vectors(texts: Sequence[str]) -> np.ndarray:
    """Mean-pooled and at unit length, as sentence-transformers gives them."""
    new, hardware = sorted(set(texts) - _vectors.keys(), key=len), Hardware.choose("auto", "auto")
    model = transformers.AutoModel.from_pretrained(MODEL).to(hardware.device) if new else None
    with torch.no_grad(), hardware.autocast():
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            inputs = _tokenizer()(batch, padding=True, truncation=True, max_length=_MAX_LENGTH, return_tensors="pt")
            sums = (model(**inputs.to(hardware.device))[0].float() * inputs["attention_mask"][..., None]).sum(1)
            _vectors.update(zip(batch, torch.nn.functional.normalize(sums).cpu().numpy(), strict=True))
    return np.array([_vectors[text] for text in texts])


def _linear_models(contest: Contest, features: Any) -> Iterator[Callable[[Any], np.ndarray]]:
    """Each gives outputs for features."""
    train, objective, strengths = contest.splits.train, contest.goal.objective, (0.1, 1, 10, 100, 1000)
    if objective.can_offer("numbers"):
        for penalty in (0.1, 0.3, 1, 3, 10, 30):
            yield Ridge(penalty).fit(features, train.targets).predict
    elif train.has_classes:
        for strength in strengths[1:]:
            model = LogisticRegression(C=strength, class_weight="balanced", max_iter=300)
            yield model.fit(features, train.labels).predict_log_proba
    else:
        for strength, weights in product(strengths, (None, "balanced")):
            model = OneVsRestClassifier(LogisticRegression(C=strength, class_weight=weights, max_iter=300))
            yield model.fit(features, objective.soft_labels_of(train).dense()).decision_function


def _linear(contest: Contest, featurise: Callable[[Sequence[str]], Any]) -> Figures:
    features = {split: featurise(examples.texts) for split, examples in contest.examples.items()}

    def outputs(model: Callable[[Any], np.ndarray], split: str) -> np.ndarray:
        return model(features[split]).reshape(features[split].shape[0], -1)

    return contest.best_of([partial(outputs, model) for model in _linear_models(contest, features["train"])])


def tfidf(contest: Contest) -> Figures:
    """Words and pairs of words, beside runs of 2 to 5 characters."""
    features = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, min_df=2),
    )
    return _linear(contest, features.fit(contest.splits.train.texts).transform)


def frozen(contest: Contest) -> Figures:
    return _linear(contest, sentence_vectors)


class _Checkpoints(transformers.TrainerCallback):
    def __init__(self, interval: int) -> None:
        self.interval, self.models = interval, []

    def on_step_end(self, args: Any, state: Any, control: Any, *, model: Any, **_: Any) -> None:
        if state.global_step % self.interval == 0:
            self.models.append(copy.deepcopy(model.state_dict()))


def trainer(contest: Contest, rate: float, seed: int) -> Figures:
    """With warm-up, length grouping, numbers in standard units, and the best of five checkpoints."""
    objective, train, hardware = contest.goal.objective, contest.splits.train, Hardware.choose("auto", "auto")
    has_tags, rows = objective.can_offer("tags"), {}
    for split, examples in contest.examples.items():
        data = objective.encode(examples, _tokenizer(), 512 if has_tags else _MAX_LENGTH)
        rows[split] = [stock_row(objective, data, row) for row in range(len(examples))]
    if objective.can_offer("numbers"):
        centre, spread = np.mean(train.targets), np.std(train.targets)
        rows["train"] = [row | {"labels": float((row["labels"] - centre) / spread)} for row in rows["train"]]
    padding = transformers.DataCollatorForTokenClassification if has_tags else transformers.DataCollatorWithPadding
    collator = padding(_tokenizer(), pad_to_multiple_of=8)

    @torch.no_grad()
    def outputs(weights: dict[str, torch.Tensor], split: str) -> np.ndarray:
        model.eval().load_state_dict(weights)
        order, found = np.argsort([len(row["input_ids"]) for row in rows[split]]), {}
        for part in np.array_split(order, math.ceil(len(order) / _EVALUATION_BATCH)):
            batch = collator([rows[split][row] for row in part])
            labels = batch.pop("labels").numpy()
            with hardware.autocast():
                logits = model(**batch.to(hardware.device, non_blocking=True)).logits.float().cpu().numpy()
            for row, own, marks in zip(part, logits, labels, strict=True):
                found[row] = own[marks != -100] if has_tags else own[None]
        return np.concatenate([found[row] for row in sorted(found)])

    steps = max(_LEAST_STEPS.get(objective.name, _LEAST_STEPS_OTHERWISE), 3 * math.ceil(len(train) / _BATCH))
    checkpoints = _Checkpoints(math.ceil(steps / _EVALUATIONS))
    transformers.set_seed(seed)
    model = getattr(transformers, objective.head).from_pretrained(MODEL, **objective.head_settings(train))
    if objective.name == "multi-label":  # from a bias of zero, it learns only how common each label is
        model.classifier.bias.data = torch.from_numpy(objective.output_scale(train).centre).float()
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder,
            learning_rate=rate,
            max_steps=checkpoints.interval * _EVALUATIONS,
            warmup_steps=steps // 10,
            per_device_train_batch_size=_BATCH,
            train_sampling_strategy="group_by_length",
            save_strategy="no",
            logging_nan_inf_filter=False,
            accelerator_config={"non_blocking": True},
            bf16=hardware.precision == "bf16",
            use_cpu=hardware.device.type == "cpu",
            seed=seed,
            disable_tqdm=True,
        )
        loop = transformers.Trainer(model, arguments, collator, rows["train"], callbacks=[checkpoints])
        loop.remove_callback(transformers.PrinterCallback)
        loop.train()
    return contest.best_of([partial(outputs, weights) for weights in checkpoints.models])
