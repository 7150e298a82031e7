"""What a careful user would write instead of tdcl: from JSON Lines files to a saved and tested model."""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
import transformers


def encoded(rows: list[dict[str, str]], tokenizer: Any, names: list[str]) -> list[dict[str, Any]]:
    """In order of length, which evaluation keeps."""
    columns = [[row[name] for row in rows] for name in ("text", "pair") if name in rows[0]]
    inputs = dict(tokenizer(*columns, truncation=True, max_length=128), labels=[names.index(r["label"]) for r in rows])
    features = [dict(zip(inputs, values, strict=True)) for values in zip(*inputs.values(), strict=True)]
    return sorted(features, key=lambda row: len(row["input_ids"]))


def train(folder: Path, output: str, model: str, lr: float, epochs: int, seed: int, precision: str) -> dict[str, float]:
    files = [(folder / f"{name}.jsonl").read_bytes() for name in ("train", "dev", "test")]
    tables = [list(map(json.loads, file.splitlines())) for file in files]
    names = sorted({row["label"] for row in tables[0]})
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    training, dev, test = (encoded(rows, tokenizer, names) for rows in tables)
    transformers.set_seed(seed)
    trainer = transformers.Trainer(
        transformers.AutoModelForSequenceClassification.from_pretrained(model, num_labels=len(names)),
        transformers.TrainingArguments(
            output,
            learning_rate=lr,
            num_train_epochs=epochs,
            warmup_steps=0.1,
            per_device_train_batch_size=32,
            per_device_eval_batch_size=64,
            train_sampling_strategy="group_by_length",
            eval_strategy="epoch",
            save_strategy="best",
            save_only_model=True,
            load_best_model_at_end=True,
            metric_for_best_model="accuracy",
            bf16=precision == "bf16",
            use_cpu=not torch.cuda.is_available(),
            seed=seed,
            disable_tqdm=True,
            logging_nan_inf_filter=False,  # which would wait for the device at every step
        ),
        transformers.DataCollatorWithPadding(tokenizer),
        training,
        dev,
        processing_class=tokenizer,
        compute_metrics=lambda output: {"accuracy": (output.predictions.argmax(1) == output.label_ids).mean()},
    )
    trainer.train()
    trainer.save_model()
    return {"dev": trainer.state.best_metric, "test": trainer.predict(test).metrics["test_accuracy"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True, help="has train.jsonl, dev.jsonl and test.jsonl")
    parser.add_argument("--output", required=True)
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--precision", choices=["bf16", "fp32"], default="bf16")
    parser.add_argument("--seed", type=int, default=1)
    print(json.dumps(train(**vars(parser.parse_args()))))


if __name__ == "__main__":
    main()
