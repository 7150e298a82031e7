"""The resume state: one safetensors file, so that it is replaced in one step, with a checksum."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from tdcl.errors import UserError, first_line
from tdcl.storage import FORMAT, check_format, replacing

Sections = Mapping[str, Mapping[str, Tensor]]


def checkpoint_path(folder: Path) -> Path:
    return folder / "checkpoint" / "state.safetensors"


def save_checkpoint(folder: Path, sections: Sections, state: Mapping[str, Any]) -> None:
    tensors = {
        f"{section}/{name}": tensor.detach().cpu().contiguous()
        for section, members in sections.items()
        for name, tensor in members.items()
    }
    text = json.dumps({"format": FORMAT, **state})
    with replacing(checkpoint_path(folder)) as temporary:
        try:
            safetensors.torch.save_file(tensors, temporary, {"state": text, "crc32": _checksum(tensors, text)})
        except safetensors.SafetensorError as error:
            raise OSError(first_line(error)) from error


def load_checkpoint(folder: Path) -> tuple[Sections, dict[str, Any]]:
    path = checkpoint_path(folder)
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        if _checksum(tensors, metadata["state"]) != metadata["crc32"]:
            raise OSError("its checksum does not match")
    except (safetensors.SafetensorError, OSError, KeyError) as error:
        raise UserError(
            f"The checkpoint {path} is damaged ({first_line(error)}). "
            "Restore it from a copy, or delete it to train this run again from its first step."
        ) from error
    state = json.loads(metadata["state"])
    check_format(path, state)
    sections: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        section, _, name = key.partition("/")
        sections.setdefault(section, {})[name] = tensor
    return sections, state


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return {f"{index}/{name}": tensor for index, moments in state.items() for name, tensor in moments.items()}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Mapping[str, Tensor]) -> None:
    state: dict[int, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        index, _, name = key.partition("/")
        state.setdefault(int(index), {})[name] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


def _checksum(tensors: Mapping[str, Tensor], text: str) -> str:
    checksum = zlib.crc32(text.encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(
            tensors[name].reshape(-1).view(torch.uint8).numpy().data, zlib.crc32(name.encode(), checksum)
        )
    return f"{checksum:08x}"
