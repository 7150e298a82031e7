"""A trained model labels rows for another to learn from."""

from dataclasses import replace

import numpy as np

from tdcl.data.examples import Examples
from tdcl.data.labels import class_positions
from tdcl.data.soft_labels import SoftLabels
from tdcl.inference.predictor import Outputs, Predictor
from tdcl.progress import showing_progress

_ROWS_PER_CHUNK = 4096


def guess(predictor: Predictor, examples: Examples, title: str) -> SoftLabels:
    """In the order of the examples' own classes. Any labels that they have are not read."""
    parts, objective = [], predictor.objective
    with showing_progress(title, 0, len(examples)) as show:
        for start in range(0, len(examples), _ROWS_PER_CHUNK):
            chunk = examples.take(np.arange(start, min(start + _ROWS_PER_CHUNK, len(examples))))
            parts.append(objective.guesses(outputs_for(predictor, chunk), chunk))
            show(start + len(chunk), "")
    return SoftLabels.joined(parts)


def outputs_for(predictor: Predictor, examples: Examples) -> Outputs:
    """With any thresholds built in, and a column for each of the examples' classes. The model must have them all."""
    bare = replace(examples.without_labels(), label_names=predictor.label_names)
    outputs, positions = predictor.outputs(predictor.encode(bare)), class_positions(predictor.label_names)
    if (shift := predictor.objective.output_shift()) is not None:
        outputs += shift
    return outputs[:, [positions[name] for name in examples.label_names]] if examples.label_names else outputs
