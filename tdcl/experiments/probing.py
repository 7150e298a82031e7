"""Runs a probe as a teacher. Its folder is a run that holds dynamics, and no model."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from tdcl.data.examples import Splits
from tdcl.experiments.records import run_config
from tdcl.experiments.workshop import Workshop
from tdcl.job import Job
from tdcl.models.loading import load_classifier
from tdcl.storage import write_json
from tdcl.training.hardware import Hardware
from tdcl.training.probe import embed, probe_epochs
from tdcl.training.recording import EpochRecorder

log = logging.getLogger(__name__)

_EPOCHS = 5
_LEARNING_RATE = 0.03


def probe_config(job: Job, splits: Splits) -> dict[str, Any]:
    """Its identity leaves out how the student trains, so that students of all kinds can share one probe."""
    config = run_config(job, replace(splits, test={}, languages={}, out_of_distribution={}))
    identity = {name: config["options"][name] for name in ("task", "model", "max_length", "precision", "seed")}
    epochs, lr = _schedule(job)
    identity |= {"teacher_probe": True, "teacher_epochs": epochs, "teacher_lr": lr}
    return config | {"identity": identity, "dynamics_epochs": epochs, "probe": True}


def run_probe(workshop: Workshop, job: Job, splits: Splits, folder: Path) -> None:
    began, options, examples = time.perf_counter(), job.training, splits.train
    hardware = Hardware.choose(job.runtime.device, options.precision)
    log.info("teacher: a probe on the frozen %s, on %s, %s", options.model, hardware.device, hardware.precision)
    data = workshop.encode(examples, options.model, options.max_length)
    vectors = embed(load_classifier(options.model, examples.label_names, options.seed), data.tokens, hardware)
    recorder = EpochRecorder(folder / "dynamics", examples)
    recorder.start(0)
    epochs, lr = _schedule(job)
    for epoch, logits in enumerate(probe_epochs(vectors, data, epochs=epochs, lr=lr, seed=options.seed)):
        recorder.add(slice(None), logits)
        recorder.end_epoch(epoch)
    seconds = time.perf_counter() - began
    write_json(folder / "results.json", {"seconds": {"fit": seconds, "total": seconds}})


def _schedule(job: Job) -> tuple[int, float]:
    return job.teaching.teacher_epochs or _EPOCHS, job.teaching.teacher_lr or _LEARNING_RATE
