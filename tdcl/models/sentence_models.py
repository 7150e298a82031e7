"""What a sentence-transformers model says of its own use: how it sums up a text, and the prompt that goes before it."""

import json
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import transformers
from tokenizers import processors

from tdcl.storage import reading

_UNREAD = {
    "max": "max pooling",
    "weightedmean": "a weighted mean",
    "Dense": "a Dense layer",
    "unprompted": "a mean that skips the prompt",
}


def own_pooling(name: str) -> str | None:
    """Either "cls" or "lasttoken", if the model's vector is that of one token."""
    return next((step for step in _steps(name) if step in ("cls", "lasttoken")), None)


def note_unread_steps(name: str) -> list[str]:
    unread = " and ".join(_UNREAD[step] for step in dict.fromkeys(_steps(name)) if step in _UNREAD)
    note = f"{name} makes its own vectors with {unread}, which a plain classifier cannot hold, so tdcl fits without."
    return [note] if unread else []


def _steps(name: str) -> Iterator[str]:
    """The kind of each module, and the modes of the pooling, which older files give as flags."""
    for module in _read(name, "modules.json"):
        yield (kind := module["type"].rpartition(".")[2])
        settings = _read(name, f"{module['path']}/config.json") if kind == "Pooling" else {}
        yield from (flag.split("_")[2] for flag, is_set in settings.items() if "pooling_mode_" in flag and is_set)
        yield str(settings.get("pooling_mode"))
        if settings.get("include_prompt") is False and own_prompt(name):
            yield "unprompted"


def own_prompt(name: str) -> str:
    """The one for classification, or else the default, or else that for queries if no text ever comes without one."""
    settings = _read(name, "config_sentence_transformers.json")
    prompts = {use.casefold(): prompt for use, prompt in (settings.get("prompts") or {}).items()}
    is_always_prompted = len(prompts) > 1 and all(prompts.values())
    default = settings.get("default_prompt_name") or "query" * is_always_prompted
    return prompts.get("classification") or prompts.get(default.casefold()) or ""


def with_prompt(tokenizer: Any, prompt: str) -> Any:
    """A tokenizer that adds the prompt along with its special tokens, and still does once saved and loaded."""
    prompt_ids = tokenizer.encode(prompt.rstrip(" "), add_special_tokens=False)
    single, pair = (tokenizer(*texts).encodings[0] for texts in (["a"], ["a", "a"]))
    backend = tokenizer.backend_tokenizer
    backend.post_processor = processors.TemplateProcessing(
        single=_template(single, prompt_ids),
        pair=_template(pair, prompt_ids),
        special_tokens=[
            {"id": str(number), "ids": [number], "tokens": [backend.id_to_token(number)]}
            for number in sorted({*single.ids, *pair.ids, *prompt_ids})
        ],
    )
    # Of the general class, since a family's own puts its usual template back when it is loaded.
    kept = ("model_max_length", "model_input_names", "padding_side", "chat_template")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, **tokenizer.special_tokens_map, **{name: getattr(tokenizer, name) for name in kept}
    )


def _template(sample: Any, prompt_ids: list[int]) -> list[str]:
    """The layout of an encoded sample, with the prompt before its first text."""
    pieces = []
    tokens = zip(sample.sequence_ids, sample.type_ids, sample.ids, strict=True)
    for (text, type_id), run in groupby(tokens, key=lambda token: token[:2]):
        names = {None: [number for *_, number in run], 0: [*prompt_ids, "$A"], 1: ["$B"]}[text]
        pieces += [f"{name}:{type_id}" for name in names]
    return pieces


def _read(name: str, file: str) -> Any:
    """Empty if the model has no such file."""
    path = Path(name, file) if Path(name).is_dir() else _downloaded(name, file)
    if not (path and path.exists()):
        return {}
    with reading(path):
        return json.loads(path.read_bytes())


@cache
def _downloaded(name: str, file: str) -> Path | None:
    """The hub is asked once."""
    path = transformers.utils.cached_file(
        name, file, _raise_exceptions_for_missing_entries=False, _raise_exceptions_for_connection_errors=False
    )
    return Path(path) if path else None
