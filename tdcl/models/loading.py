"""Loads tokenizers and models. Code that ships with a model is never run."""

import copy
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers

from tdcl.data.examples import Examples
from tdcl.errors import UserError, first_line, listing
from tdcl.models.heads import can_shift, carry_head_over, output_layer, scale_outputs
from tdcl.models.pooling import has_pooling_layer
from tdcl.models.sentence_models import note_unread_steps, own_pooling, own_prompt, with_prompt
from tdcl.objectives import POOLING_HEADS, Objective
from tdcl.objectives.base import OutputScale, has_head
from tdcl.sampling import derive_seed

_FARTHEST_CENTRE = 10  # in standard deviations, for a model that has no bias to hold it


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


def _from_pretrained(loader: Any, name: str, **arguments: Any) -> Any:
    try:
        with quietly():
            return loader.from_pretrained(name, trust_remote_code=False, **arguments)
    except Exception as error:  # the hub's client, the network and each file format have their own
        raise UserError(
            f"Could not load the model {name!r} ({first_line(error)}). "
            "Check the name and the network, or give the path of a model folder."
        ) from error


def load_config(name: str) -> Any:
    """The caller's own copy. The hub is asked once, and a folder's file is parsed again if it has changed."""
    file = Path(name, "config.json")
    return copy.deepcopy(_parsed_config(name, file.read_bytes() if os.access(file, os.R_OK) else None))


@lru_cache
def _parsed_config(name: str, _contents: bytes | None) -> Any:
    return _from_pretrained(transformers.AutoConfig, name)


def load_tokenizer(name: str, **settings: Any) -> Any:
    config = load_config(name)  # for a wrong name, its message is clearer than the tokenizer's
    tokenizer = _from_pretrained(transformers.AutoTokenizer, name, **settings)
    if len(tokenizer) <= len(tokenizer.all_special_ids):  # transformers makes up an empty one if the files are absent
        raise UserError(f"The model {name!r} has no tokenizer files. Save its tokenizer into the same folder.")
    if tokenizer.pad_token is None:  # as in GPT-2
        candidates = (getattr(config, "pad_token_id", None), tokenizer.eos_token_id, tokenizer.unk_token_id, 0)
        tokenizer.pad_token_id = next(number for number in candidates if number in range(len(tokenizer)))
    if has_head(config, Objective.head):
        return tokenizer
    if own_pooling(name) == "lasttoken":  # a decoder's head would pass over an end token that is also the padding
        candidates = (tokenizer.pad_token_id, *tokenizer.all_special_ids, *tokenizer.added_tokens_decoder)
        tokenizer.pad_token_id = next((n for n in candidates if n not in tokenizer.encode("a")), candidates[0])
    prompt = own_prompt(name)
    return with_prompt(tokenizer, prompt) if prompt else tokenizer


def load_model(loader: Any, name: str, **arguments: Any) -> tuple[Any, set[str]]:
    """The model in fp32, and the names of the weights that its files did not supply."""
    config = load_config(name)
    # Both of these would download and run kernels from the hub.
    arguments["use_kernels"] = False
    if "/" in str(config._attn_implementation):
        arguments["attn_implementation"] = None
    model, report = _from_pretrained(loader, name, dtype=torch.float32, output_loading_info=True, **arguments)
    if getattr(model.config, "pad_token_id", None) is None or model.config.pad_token_id < 0:
        model.config.pad_token_id = load_tokenizer(name).pad_token_id  # a decoder finds its last token by it
    if hasattr(model, "generation_config"):
        _unset_idle_settings(model.generation_config)
    return model, {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}


def _unset_idle_settings(generation_config: Any) -> None:
    """transformers loads a setting that has no effect, such as a temperature with no sampling, but will not save it."""
    try:
        generation_config.validate(strict=True)
    except ValueError as error:
        for setting in re.findall(r"^- `(\w+)`", str(error), re.MULTILINE):
            setattr(generation_config, setting, None)


@dataclass(frozen=True)
class Loaded:
    model: Any
    notes: list[str]  # what the user should know about the weights that it starts from


def load_for_training(name: str, objective: Objective, examples: Examples, seed: int) -> Loaded:
    """A pretrained model with the objective's head. Its config then `has_head` only if that head knows something."""
    torch.default_generator.manual_seed(derive_seed(seed, "new weights"))
    loader, config = getattr(transformers, objective.head), load_config(name)
    if objective.head == "AutoModelForCausalLM":
        check_causal(name)
    model, unloaded = load_model(loader, name, ignore_mismatched_sizes=True, **objective.head_settings(examples))
    _check_body(model, unloaded, name)
    if model.get_output_embeddings() is not None:
        return Loaded(model, [])
    _note_pooling(model, name)
    layer, notes = output_layer(model), []
    is_trained = has_head(config, objective.head) and all(
        model.get_parameter(key) is not layer.weight for key in unloaded
    )
    if examples.label_names and has_head(config, objective.head):
        trained, absent = load_model(loader, name, ignore_mismatched_sizes=True)
        if not absent:
            notes = carry_head_over(trained, model, name)
            is_trained = bool(layer.weight.any())
    model.config.architectures = [type(model).__name__] if is_trained else None
    if scale := objective.output_scale(examples):
        if objective.can_offer("numbers"):
            _check_holds_centre(model, name, scale)
        elif is_trained and layer.bias is not None and notes:
            is_new = ~layer.weight.any(dim=1)
            layer.bias.data[is_new] = torch.tensor(scale.centre).float()[is_new]
        scale_outputs(model, None if is_trained else scale)
    if objective.head in POOLING_HEADS and not is_trained:
        notes += note_unread_steps(name)
    return Loaded(model, notes)


def _note_pooling(model: Any, name: str) -> None:
    """The config keeps it, and so the trained model does too."""
    config = model.config
    if pooling := "cls" if has_pooling_layer(model) else own_pooling(name):
        config.tdcl_pooling = pooling
    if pooling == "lasttoken":
        config.pad_token_id = load_tokenizer(name).pad_token_id


def _check_holds_centre(model: Any, name: str, scale: OutputScale) -> None:
    centre = float(abs(scale.centre).max())
    if not can_shift(model) and centre > _FARTHEST_CENTRE * scale.spread:
        raise UserError(
            f"The labels lie near {scale.centre[0]:.7g} and vary by only {scale.spread:.3g}, and {name} has no bias "
            "that could hold such an offset. Subtract that number from every label, or name an encoder, such as "
            "sentence-transformers/all-MiniLM-L6-v2."
        )


def reads_both_ways(config: Any) -> bool:
    return type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)


def check_causal(name: str) -> None:
    if reads_both_ways(config := load_config(name)) or config.is_encoder_decoder:
        raise UserError(
            f"{name} reads in both directions, so it would see each token that it is to predict. "
            "Name a causal model, such as distilbert/distilgpt2."
        )


def load_trained(name: str, objective: Objective) -> Any:
    model = load_with_head(name, objective.head)
    if objective.can_offer("numbers"):
        scale_outputs(model)
    return model


def load_with_head(name: str, head: str) -> Any:
    model, unloaded = load_model(getattr(transformers, head), name)
    if unloaded:
        _check_body(model, unloaded, name)
        raise UserError(
            f"{name} has no trained head (it lacks {listing(sorted(unloaded), 2)}), so its predictions would be "
            "random. Train it with tdcl-train."
        )
    return model


def body_keys(model: Any) -> set[str]:
    """The weights that pretraining supplies. A pooler belongs to the head, and is often absent."""
    body = {id(weight) for weight in model.base_model.parameters()}
    return {key for key, weight in model.named_parameters() if id(weight) in body and "pooler" not in key}


def _check_body(model: Any, unloaded: set[str], name: str) -> None:
    """A language model's head is pretrained too."""
    if random := sorted(unloaded if model.get_output_embeddings() is not None else unloaded & body_keys(model)):
        raise UserError(
            f"{len(random)} of the pretrained weights of {name} are missing or have the wrong shape, and would start "
            f"at random: {listing(random, 3)}. Check that config.json, its vocab_size included, fits the weights. If "
            "they are meant to be new, load the model in transformers and save it, which stores them."
        )


def longest_input(model: Any) -> int | None:
    positions = getattr(model.config, "max_position_embeddings", None)
    if positions is None or positions < 0:  # XLNet says -1 for no limit
        return None
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)  # RoBERTa counts positions from just after it
    return positions if padding is None else positions - padding - 1


def check_vocabulary(model: Any, name: str, largest_id: int) -> None:
    size = getattr(model.config, "vocab_size", None)
    if size and largest_id >= size:
        raise UserError(
            f"The tokenizer of {name} gives the token {largest_id:,}, but its model knows only {size:,} tokens. "
            "Save the model's own tokenizer with it, or call resize_token_embeddings before saving."
        )
