"""Takes a folder for a run, but never over a different run."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tdcl.config.fields import flag
from tdcl.errors import UserError
from tdcl.overwriting import check_apart, files_among
from tdcl.runs.evaluations import EVALUATIONS
from tdcl.runs.folder import CHOICE, DROPPED, Run
from tdcl.runs.guesses import GUESSES
from tdcl.runs.records import LEFT_OPEN, RunConfig, Signature, SplitRecord
from tdcl.storage import remove, short_hash, write_json, writing
from tdcl.version import __version__

DefaultOf = Callable[[str], Any]  # an option's default, by name

_PROGRESS = ("results.json", "checkpoint/state.safetensors", "best", "dynamics/epoch-000.npy", GUESSES)
_TRACES = ("log.jsonl", "scores.parquet", "mistakes.parquet", CHOICE, DROPPED, "tensorboard")
_CHANGES = {
    "row_order": "the training rows are in another order",
    "class_order": "the classes are in another order",
    "dev_languages": "the dev sets of the other languages have changed",
    LEFT_OPEN: "the recipe was free to choose {old}, now {new}",
    "column": "the numbers of --difficulty-column have changed",
    "groups": "the groups of the {name} rows have changed",
    "model": "the files of {flag} have changed",
    "template": "the chat template, prompts or pooling of {flag} have changed",
    "code": "the code of the plugin {name!r} has changed",
    "option": "{flag} was {old}, now {new}",
    "easy": "the easy end of {name!r} was {old}, now {new}",
    "levels": "{name!r} had {old} possible values, now {new}",
}


def holds_run(folder: Path, signature: Signature, default_of: DefaultOf) -> bool:
    """Whether this very run is there. Refuses a folder that holds anything else that would be lost."""
    if not (folder / "config.json").exists():
        with writing(folder):
            present = {entry.name for entry in folder.iterdir()} if folder.exists() else set()
        # Files such as a shell's log may lie here; only those that a run would overwrite are in the way.
        ours = {name.partition("/")[0] for name in (*_PROGRESS, *_TRACES, "predictions", EVALUATIONS, "study.json")}
        ours |= {"adapter"} if "lora_rank" in signature.identity else set()
        for name in sorted(present & ours):
            raise UserError(f"{folder} is not a run, but it holds {name}. Choose another --save-dir.")
        return False
    changes = differences(Run(folder).record, signature, default_of)
    if changes and _has_progress(folder):
        raise UserError(
            f"{folder} holds a different run: {'; '.join(changes)}. "
            "Restore the old settings to resume it, or choose another --save-dir."
        )
    return not changes


def create_run(folder: Path, config: RunConfig, default_of: DefaultOf) -> None:
    """Call with the lock held. Writes config.json, unless this run is already under way here."""
    if holds_run(folder, config, default_of):
        # Until it is taught, its teacher may still move.
        is_taught = any((folder / name).exists() for name in ("scores.parquet", GUESSES))
        if is_taught or Run(folder).record.teacher == config.teacher:
            return
    for source in files_among(config.options.values()):
        for name in _TRACES:
            check_apart(source, folder / name)
    for name in _TRACES:
        remove(folder / name)
    versions = {"tdcl": __version__} | {name: version(name) for name in ("torch", "transformers", "numpy")}
    write_json(folder / "config.json", replace(config, versions=versions).to_json())


def own_folder(usual: Path, signature: Signature) -> Path:
    """The folder that a run's hash names, or one beside it if that holds the same options on other inputs."""
    if (usual / "config.json").exists() and changed_inputs(Run(usual).record, signature) and _has_progress(usual):
        return usual.with_name(f"{usual.name}-{short_hash(signature.inputs)}")
    return usual


def shared_folder(parent: Path, signature: Signature) -> Path:
    """A run's place among others that are shared. It is known by its record, whatever its folder is called."""
    usual = own_folder(parent / signature.hash, signature)
    for config in [] if usual.exists() else sorted(parent.glob("*/config.json")):
        with suppress(UserError):  # another's damaged run is not this one's concern
            if not differences(Run(config.parent).record, signature):
                return config.parent
    return usual


def differences(old: Signature, new: Signature, default_of: DefaultOf = lambda _: None) -> list[str]:
    def shown(signature: Signature, name: str) -> Any:
        value = signature.identity.get(name, default_of(name))
        return "not set" if value is None else value

    def described(split: SplitRecord | None) -> str:
        return f"{split.examples:,} examples with fingerprint {split.fingerprint[:8]}" if split else "absent"

    changes = []
    for name in {**old.identity, **new.identity}:
        if old.identity.get(name) != new.identity.get(name):
            changes.append(f"{flag(name)} was {shown(old, name)}, now {shown(new, name)}")
    changed_splits = [name for name in {**old.data, **new.data} if old.data.get(name) != new.data.get(name)]
    for name in changed_splits[:3]:
        changes.append(f"the data of {name} was {described(old.data.get(name))}, now {described(new.data.get(name))}")
    if old.given_scores != new.given_scores:
        was, now = (signature.given_scores or "its own teacher's" for signature in (old, new))
        changes.append(f"the scores were {was}, now {now}")
    return changes + changed_inputs(old, new)


def changed_inputs(old: Signature, new: Signature) -> list[str]:
    """A clause for each input on which two runs disagree, unless their options or data already explain it."""
    changes = []
    for key in old.inputs.keys() & new.inputs.keys():
        (kind, _, name), before, now = key.partition("/"), old.inputs[key], new.inputs[key]
        if kind in ("row_order", "class_order", "column"):
            is_explained = old.data["train"] != new.data["train"]
        elif kind == LEFT_OPEN:
            is_explained = old.identity != new.identity
        else:
            is_explained = old.identity.get(name) != new.identity.get(name)
        if before != now and not is_explained:
            changes.append(_CHANGES[kind].format(name=name, flag=flag(name), old=before, new=now))
    return sorted(changes)


def _has_progress(folder: Path) -> bool:
    """Its own, or that of any run inside it."""
    inner = [config.parent for pattern in ("*/config.json", "shards/*/config.json") for config in folder.glob(pattern)]
    return any((run / name).exists() for run in [folder, *inner] for name in _PROGRESS)
