"""Loads tokenizers and models. Code that ships with a model is never run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from tdcl.errors import UserError, first_line
from tdcl.sampling import derive_seed


@contextmanager
def quietly() -> Iterator[None]:
    """Hides transformers' bars and its warning that a new head is untrained, which is the point here."""
    settings = transformers.logging
    verbosity, had_bars = settings.get_verbosity(), settings.is_progress_bar_enabled()
    settings.set_verbosity_error()
    settings.disable_progress_bar()
    try:
        yield
    finally:
        settings.set_verbosity(verbosity)
        if had_bars:
            settings.enable_progress_bar()


def from_pretrained(loader: Any, name: str, **arguments: Any) -> Any:
    try:
        with quietly():
            return loader.from_pretrained(name, trust_remote_code=False, **arguments)
    except Exception as error:  # the hub's client, the network and each file format have their own
        raise UserError(
            f"Could not load the model {name!r} ({first_line(error)}). "
            "Check the name and the network, or give the path of a model folder."
        ) from error


def load_tokenizer(name: str) -> Any:
    load_config(name)  # for a wrong name, its message is clearer than the tokenizer's
    tokenizer = from_pretrained(transformers.AutoTokenizer, name)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes up an empty one if the files are absent
        raise UserError(f"The model {name!r} has no tokenizer files. Save its tokenizer into the same folder.")
    return tokenizer


def load_config(name: str) -> Any:
    return from_pretrained(transformers.AutoConfig, name)


def load_classifier(name: str, label_names: Sequence[str], seed: int) -> Any:
    """An encoder with a head for these classes, or for multiple choice if there are none."""
    torch.default_generator.manual_seed(derive_seed(seed, "new weights"))
    if not label_names:
        loader, head = transformers.AutoModelForMultipleChoice, {}
    else:
        loader = transformers.AutoModelForSequenceClassification
        head = {
            "id2label": dict(enumerate(label_names)),
            "label2id": {label: number for number, label in enumerate(label_names)},
            "problem_type": "single_label_classification",
        }
    return from_pretrained(loader, name, dtype=torch.float32, ignore_mismatched_sizes=True, **head)


def load_trained(name: str, *, multiple_choice: bool) -> Any:
    """A model that already has its head."""
    loader = (
        transformers.AutoModelForMultipleChoice if multiple_choice else transformers.AutoModelForSequenceClassification
    )
    model, report = from_pretrained(loader, name, dtype=torch.float32, output_loading_info=True)
    if report["missing_keys"]:
        raise UserError(f"{name} has no trained head, so its predictions would be random. Train it with tdcl-train.")
    return model


def longest_input(model: Any) -> int | None:
    positions = getattr(model.config, "max_position_embeddings", None)
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)  # RoBERTa counts positions from just after it
    return positions if positions is None or padding is None else positions - padding - 1


def check_max_length(model: Any, name: str, max_length: int) -> None:
    limit = longest_input(model)
    if limit is not None and max_length > limit:
        raise UserError(f"--max-length is {max_length}, but {name} takes at most {limit} tokens. Lower it.")
