"""Chooses how long a model is fine-tuned. docs/results.md has the evidence."""

import math
from typing import Any

from tdcl.schedulers.choose_order import Choice

_EPOCHS, _EPOCHS_FOR_HARD_DATA, _MOST_EPOCHS = 3, 5, 20
_FEWEST_STEPS, _FEWEST_SHORT_STEPS, _FEWEST_STEPS_FOR_TAGS, _STEPS_TO_DISTIL = 80, 40, 300, 3000
_DRAWS_PER_MISTAKE = 3
_SHRINK = 0.2
_SHORTEST_EPOCH = 64  # steps; a smaller file has as much to teach, and takes more passes


def whole_epochs(steps_per_epoch: int, *, is_hard: bool = False, has_tags: bool = False) -> Choice:
    epochs = _EPOCHS_FOR_HARD_DATA if is_hard else _EPOCHS
    fewest_steps = _FEWEST_STEPS_FOR_TAGS if has_tags else _FEWEST_STEPS
    reason = f"It takes {epochs} epochs{', since there is much to learn' * is_hard}."
    if epochs * steps_per_epoch < fewest_steps:
        epochs = min(_MOST_EPOCHS, math.ceil(fewest_steps / steps_per_epoch))
        reason = f"The file is small, so it takes {epochs} epochs to make {epochs * steps_per_epoch} steps."
    return Choice({"epochs": epochs}, [reason])


def short_run(model: Any, steps_per_epoch: int, error: float) -> Choice:
    """A budget in proportion to what is left to learn, in cheaper steps."""
    steps = math.ceil(_DRAWS_PER_MISTAKE * error * max(steps_per_epoch, _SHORTEST_EPOCH))
    steps = min(max(steps, _FEWEST_SHORT_STEPS), _MOST_EPOCHS * steps_per_epoch)
    reason = f"The probe gets {error:.0%} of the rows wrong, so it takes {steps:,} steps."
    reason += f" For the last point or so, try --epochs {_EPOCHS}." * (steps < _EPOCHS * steps_per_epoch)
    run = without_dropout(Choice({"max_steps": steps}, [reason]))
    if frozen := model.num_hidden_layers // 3:
        return Choice({**run.options, "frozen_layers": frozen}, [*run.reasons, "Nor need its lowest layers train."])
    return run


def without_dropout(length: Choice) -> Choice:
    return Choice({**length.options, "dropout": False}, [*length.reasons, "So short a run needs no dropout."])


def shrunken_run(steps_per_epoch: int) -> Choice:
    """A ridge head fits so much noise that the layers below find little to learn.

    The budget is in steps so that only its end is judged: before that, the answers may still be too near their mean.
    """
    whole = whole_epochs(steps_per_epoch)
    options = {"max_steps": whole.options["epochs"] * steps_per_epoch, "head_shrink": _SHRINK}
    return Choice(
        options, [*whole.reasons, "Training shrinks the head first, to leave the other layers more to learn."]
    )


def epochs_to_distil(steps_per_epoch: int) -> Choice:
    epochs = min(_MOST_EPOCHS, max(_EPOCHS, math.ceil(_STEPS_TO_DISTIL / steps_per_epoch)))
    return Choice({"epochs": epochs}, [f"{epochs * steps_per_epoch:,} steps bring the student close to its teacher."])
