"""A trained model as an ONNX file, and run from that file with 8-bit matrices."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from tdcl.errors import UserError, first_line
from tdcl.models.loading import load_model, load_tokenizer, quietly
from tdcl.models.network import Network
from tdcl.objectives import Objective
from tdcl.storage import replacing

log = logging.getLogger(__name__)

_INT8_FILE = "model.int8.onnx"


def onnx_path(model_folder: str | Path) -> Path:
    return Path(model_folder, "onnx", "model.onnx")


def check_onnx(asked_by: str, objective: Objective) -> None:
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise UserError(f"{asked_by} needs ONNX. Install it with: pip install 'tdcl[onnx]'")
    if objective.can_offer("text"):
        raise UserError(f"{asked_by} is not for {objective.name}, whose models write a token at a time. Drop it.")


def export_onnx(name: str, objective: Objective, path: Path) -> None:
    """Replaces the folder of `path`. Classes and choices also get an 8-bit copy, since quantising takes seconds."""
    model, _ = load_model(getattr(transformers, objective.head), name)
    model.config.use_cache = False
    sample = load_tokenizer(name)(["a", "a a a a a a"] * 3, padding=True)
    inputs = {key: torch.tensor(values) for key, values in sample.items()}
    axes = ["batch", "tokens"]
    if objective.model_input(np.zeros((1, 1))).ndim > len(axes):
        inputs, axes = {key: grid.unflatten(0, (2, 3)) for key, grid in inputs.items()}, ["batch", "choices", "tokens"]
    try:
        with _silence():
            shapes = {key: dict(enumerate(axes)) for key in inputs}
            program = torch.onnx.export(
                model.eval(), kwargs=inputs, dynamic_shapes=shapes, output_names=["logits"], verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(
            f"torch cannot export {name} to ONNX ({first_line(error.__cause__ or error)}). Use the model as it is."
        ) from error
    assert program is not None
    with replacing(path.parent) as temporary:
        temporary.mkdir()
        program.save(temporary / path.name, external_data=False)  # but for a model over 2 GB
        if objective.can_offer("probabilities"):
            _quantise(temporary / path.name, temporary / _INT8_FILE)


def _quantise(source: Path, target: Path) -> None:
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    graph = onnx.load(source)
    del graph.graph.value_info[:]  # the quantiser transposes weights, and then trips over their old shapes
    with _silence():
        # Seven bits for weights, since without VNNI the sums of eight overflow.
        quantize_dynamic(graph, target, ["MatMul"], per_channel=True, reduce_range=True)


class Int8Network(Network):
    """Only evaluates, through ONNX Runtime. Each batch's activations share one scale, so outputs are approximate."""

    def __init__(self, name: str, model: Any, objective: Objective) -> None:
        import onnxruntime

        super().__init__(model, objective)
        onnxruntime.disable_telemetry_events()
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = torch.get_num_threads()
        settings.add_session_config_entry("session.force_spinning_stop", "1")  # torch needs the cores between calls
        with TemporaryDirectory() as folder:
            path = onnx_path(name)
            if not path.with_name(_INT8_FILE).exists():
                log.info("Exporting %s to ONNX. tdcl-train --export onnx does that once and for all.", name)
                export_onnx(name, objective, path := onnx_path(folder))
            self._session = onnxruntime.InferenceSession(path.with_name(_INT8_FILE), settings, ["CPUExecutionProvider"])

    def score_sequences(self, inputs: Any) -> Tensor:
        absent = np.zeros(inputs.grids["input_ids"].shape, np.int64)
        names = [entry.name for entry in self._session.get_inputs()]
        (logits,) = self._session.run(["logits"], {name: np.asarray(inputs.grids.get(name, absent)) for name in names})
        return torch.from_numpy(logits)


@contextmanager
def _silence() -> Iterator[None]:
    """The exporter and the quantiser log advice that is for their own developers."""
    earlier, placeholder = logging.root.manager.disable, logging.NullHandler()
    logging.disable(logging.WARNING)
    logging.root.addHandler(placeholder)  # or else their logging.warning adds a handler that stays
    try:
        with quietly(), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(placeholder)
        logging.disable(earlier)
