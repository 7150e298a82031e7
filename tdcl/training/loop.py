"""The training loop.

Batches, dropout and the learning rate are all functions of the step, so resuming needs only the parts in `_parts`.
Losses and dynamics wait on the device until a step that logs, evaluates or saves.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from tdcl.config.options import RuntimeOptions
from tdcl.data.tokens import Encoded
from tdcl.difficulty.dynamics import Dynamics
from tdcl.inference.predictor import NotANumberError, Outputs, Predictor
from tdcl.metrics.display import in_words, with_unit
from tdcl.metrics.goal import Goal
from tdcl.models.distributed import Processes
from tdcl.models.hardware import Hardware
from tdcl.models.heads import shrink_outputs
from tdcl.progress import showing_progress
from tdcl.runs.log import RunLog
from tdcl.training import interrupts
from tdcl.training.checkpoint import Stateful, save_checkpoint
from tdcl.training.lesson import Leg, Lesson
from tdcl.training.recording import DynamicsWriter
from tdcl.training.revisions import Follower
from tdcl.training.state import Moments, TrainState, Weights
from tdcl.training.updater import Outcome, Updater

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_CHECKPOINTS = 600


@dataclass(frozen=True, kw_only=True)
class Site:
    """Where a lesson takes place."""

    title: str
    folder: Path
    request_folders: Sequence[Path]  # where a user may ask for a checkpoint
    runtime: RuntimeOptions
    hardware: Hardware
    processes: Processes
    log: RunLog
    started: float  # when work on this run began, by time.perf_counter

    @property
    def where(self) -> str:
        return f"{self.hardware.device}" + (f" x {self.processes.size}" if self.processes.size > 1 else "")


@dataclass(frozen=True)
class Dev:
    """A `guide` chooses the checkpoint in place of `split`. The mean over `languages` is only logged."""

    split: Encoded
    guide: Encoded | None = None
    languages: Sequence[Encoded] = ()


class Trainer:
    def __init__(self, lesson: Lesson, goal: Goal, predictor: Predictor, dev: Dev, site: Site) -> None:
        self.predictor, self.state = predictor, TrainState(path=predictor.network.path)
        self.best_dev_outputs: Outputs | None = None  # not kept over a resume
        self._lesson, self._goal, self._dev, self._site, self._started = lesson, goal, dev, site, site.started
        self._network, self._processes, first = predictor.network, predictor.processes, lesson.legs[0]
        self._updater = Updater(self._network, first.data, first.options, predictor.hardware, self._processes)
        self._followers = [Follower(leg.plan) for leg in lesson.legs]
        self._writer = DynamicsWriter(site.folder / "dynamics", len(first.data.examples))  # the first process fills it
        self._waiting: list[Outcome] = []
        self._status: dict[str, str] = {}
        self._saved_at = time.perf_counter()

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    @property
    def stopped_early(self) -> bool:
        return self.state.misses == self._lesson.options.patience and self.state.step < self._lesson.steps

    @property
    def curriculum_steps(self) -> int:
        """Where the latest leg's curriculum ends."""
        return self._first_step + self._follower.curriculum_steps

    @property
    def skipped(self) -> float:
        """The share of the drawn examples that had a weight of zero."""
        return sum(leg.skipped for leg in self._followers) / max(1, sum(leg.drawn for leg in self._followers))

    def fit(self, checkpoint: dict[str, Any]) -> None:
        """Trains to the end, from the checkpoint if it has anything. That is emptied, to free its memory."""
        state, site, options = self.state, self._site, self._lesson.options
        # A part of which it has nothing stays as it is, as the scaler does after a move to fp16.
        for name, part in self._parts().items():
            if checkpoint.get(name):
                part.load_state_dict(checkpoint[name])
        if checkpoint:
            self._started -= state.elapsed
            log.info("%s: resuming after step %d of %d", site.title, state.step, self._lesson.steps)
        checkpoint.clear()
        self._enter_leg(max(0, state.step - 1))
        self._processes.on_main(self._open_files)
        self._network.train()
        if (options.head_start or self._lesson.start.may_be_kept) and not state.has_best:
            self._evaluate()
            if options.head_start and options.head_shrink:
                shrink_outputs(self._network.model, options.head_shrink)
        with (
            interrupts.listening(site.request_folders if self._processes.is_main else []) as requests,
            showing_progress(site.title, state.step, self._lesson.steps, "step") as show,
        ):
            while not self._is_over:
                self._advance(requests)
                show(state.step, "  ".join(self._status.values()))

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        except NotANumberError:
            raise self._diverged("The predictions became NaN", self.state.step) from None
        self.state.eval_seconds += time.perf_counter() - began

    @property
    def _is_over(self) -> bool:
        return self.state.step >= self._lesson.steps or self.stopped_early

    def _enter_leg(self, step: int) -> None:
        number, self._first_step = self._lesson.leg_at(step)
        self._leg: Leg = self._lesson.legs[number]
        self._follower = self._followers[number]
        data = self._leg.data_at(step - self._first_step)
        self._updater.follow(data, self._leg.options, self._leg.weights, self._first_step)

    def _advance(self, requests: interrupts.Requests) -> None:
        state, began = self.state, time.perf_counter()
        taken = state.step - self._first_step
        if taken == self._leg.steps or taken % self._leg.steps_per_epoch == 0:
            self._enter_leg(state.step)
        self._waiting.append(self._updater.update(state.step, *self._follower.take(state.step - self._first_step)))
        step = state.step = state.step + 1
        request = self._processes.largest(
            max(requests.take(), interrupts.SAVE if self._save_is_due() else interrupts.CARRY_ON)
        )
        logs = step % self._site.runtime.log_interval == 0 or step == self._lesson.steps
        evaluates = self._leg.options.evaluates_after(step - self._first_step, len(self._leg.data.examples))
        if logs or evaluates or request:
            self._collect()
        state.train_seconds += time.perf_counter() - began

        if logs:
            self._log_training()
        if self._lesson.records_dynamics and step % self._leg.steps_per_epoch == 0:
            self._end_epoch()
        if evaluates:
            self._evaluate()
        if self.stopped_early and state.unlogged_losses:
            self._log_training()
        if request or self._is_over:  # at the end too, so that a kill while testing repeats no training
            self._save()
            requests.confirm_saved()
        if request > interrupts.SAVE:
            raise interrupts.Stopped(request, f"Stopped after step {step}. Run the same command again to resume.")

    def _save_is_due(self) -> bool:
        if interval := self._site.runtime.save_interval_updates:
            return self.state.step % interval == 0
        return time.perf_counter() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS

    def _collect(self) -> None:
        """Brings the waiting steps' losses and dynamics to the host, from every process."""
        waiting, self._waiting, gather = self._waiting, [], self._processes.gather
        losses = np.sum(gather(torch.stack([outcome.loss for outcome in waiting]).tolist()), axis=0)
        if not np.isfinite(losses).all():
            first_step = self.state.step - len(waiting) + 1
            raise self._diverged("The loss became NaN", first_step + int(np.isfinite(losses).argmin()))
        self.state.unlogged_losses += losses.tolist()
        self._status["loss"] = f"loss {fmean(self.state.unlogged_losses):.3f}"
        if self._follower.reacts:
            self._tell_follower(waiting, losses.tolist())
        if self._lesson.records_dynamics and self._leg.options.dynamics_pass == "train":
            own_rows = np.concatenate([outcome.rows for outcome in waiting])
            own_values = torch.cat([outcome.observed for outcome in waiting]).cpu().numpy()
            for rows, values in gather((own_rows, own_values)):
                if self._processes.is_main:
                    self._writer.add(rows, values)

    def _tell_follower(self, outcomes: list[Outcome], step_losses: list[float]) -> None:
        """Step by step, so that an example's latest loss does not depend on how many steps have waited."""
        mine, marks = [(outcome.rows, outcome.losses.cpu().numpy()) for outcome in outcomes], self._leg.data.marks
        for loss, *shares in zip(step_losses, *self._processes.gather(mine), strict=True):
            rows, losses = map(np.concatenate, zip(*shares, strict=True))
            self._follower.add_step(loss, rows, losses if marks is None else losses / marks.counts(rows))

    def _diverged(self, what: str, step: int) -> NotANumberError:
        best = f"{self._site.folder / 'best'} keeps the best checkpoint, of step {self.state.best_step}"
        return NotANumberError(
            f"{what} at step {step}; {best if self.state.has_best else 'no checkpoint was evaluated yet'}. "
            "Try a lower --lr or --precision fp32, in a new --save-dir."
        )

    def _log_training(self) -> None:
        state = self.state
        rate, pool_size = self._updater.learning_rate(state.step - 1), self._follower.pool_size
        self._write("train", {"loss": fmean(state.unlogged_losses), "lr": rate, "pool_size": pool_size})
        state.unlogged_losses = []

    def _end_epoch(self) -> None:
        if self._leg.options.dynamics_pass == "eval":
            with self.evaluating():
                self._writer.add(slice(None), self.predictor.outputs(self._leg.data, observe=True))
        self._processes.on_main(lambda: self._writer.end_epoch(self.state.step // self._leg.steps_per_epoch - 1))

    def _evaluate(self) -> None:
        state, predictor, metric = self.state, self.predictor, self._goal.best_metric
        with self.evaluating():
            outputs = predictor.outputs(self._dev.split)
            predictor.fit(outputs, self._dev.split.examples, metric)
            dev = predictor.answers(self._dev.split, [metric], outputs)
            guide = predictor.answers(self._dev.guide, [metric]) if self._dev.guide else dev
            languages = [predictor.answers(split, [metric]) for split in self._dev.languages]
        logged = [other for other in self._goal.metrics if other.name in (metric.name, "accuracy")]
        figures = {other.name: float(other.compute(dev)) for other in logged}
        if labelled := [predictions for predictions in languages if predictions.gold is not None]:
            figures["language_mean"] = fmean(map(metric.compute, labelled))
        self._write("dev", figures)

        score, sign = float(metric.compute(guide)), 1 if metric.best == "high" else -1
        # A small dev set often ties, and the trained model is then the likelier to be better.
        matches_start = self._lesson.options.head_start and state.best_step == 0 and score == state.best_score
        if is_best := self._best_is_too_early or matches_start or state.is_improved_by(score, sign):
            state.best_step, state.best_score, state.misses, self.best_dev_outputs = state.step, score, 0, outputs
        elif self._lesson.options.patience and self._has_seen_all_data:
            state.misses += 1
        self._lesson.keeper.see(Weights(self._network).state_dict, is_best=is_best)
        self._follower.add_evaluation(state.step - self._first_step, sign * score)
        now = with_unit(figures[metric.name], metric.is_share)
        self._status["dev"] = f"dev {in_words(metric.name)} {now} (best step {state.best_step:,})"

    @property
    def _best_is_too_early(self) -> bool:
        earliest = self._leg.plan.earliest_checkpoint
        return earliest > 0 and self.state.best_step < self._first_step + earliest

    @property
    def _has_seen_all_data(self) -> bool:
        return self._leg is self._lesson.legs[-1] and self.state.step > self.curriculum_steps

    def _write(self, event: str, figures: dict[str, Any]) -> None:
        if self._processes.is_main:
            times = {"train_seconds": round(self.state.train_seconds, 3), "elapsed": round(self.elapsed, 3)}
            self._site.log.write(event, self.state.step, figures | times)

    def _open_files(self) -> None:
        self._site.log.open(self.state.log_size, self.state.step)
        if self._lesson.records_dynamics:
            about = Dynamics.about(self._leg.data.examples, self._goal.objective.signals)
            self._writer.start(about, self.state.step // self._leg.steps_per_epoch)

    def _parts(self) -> dict[str, Stateful]:
        """What a checkpoint holds. Once training is over, only its outcome is needed."""
        parts: dict[str, Stateful] = {
            "progress": self.state,
            "best": self._lesson.keeper,
            "scaler": self._updater.scaler,
        }
        for number, (leg, follower) in enumerate(zip(self._lesson.legs, self._followers, strict=True)):
            if leg.plan.steering:
                parts[f"feedback{number or ''}"] = follower
        if not self._is_over:
            parts |= {"network": Weights(self._network), "optimizer": Moments(self._updater.optimizer)}
            if self._lesson.records_dynamics:
                parts["dynamics"] = self._writer
        return parts

    def _save(self) -> None:
        def write() -> None:
            self.state.log_size, self.state.elapsed = self._site.log.sync(), self.elapsed
            save_checkpoint(self._site.folder, self._parts())

        self._processes.on_main(write)
        self._saved_at = time.perf_counter()
