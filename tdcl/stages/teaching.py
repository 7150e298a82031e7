"""What a teacher and a student share: a lesson is made, trained on and tested."""

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tdcl.data.examples import Examples, Splits
from tdcl.data.supervision import Supervision, loss_weights
from tdcl.errors import UserError
from tdcl.frozen.vectors import Vectors
from tdcl.job import Job
from tdcl.metrics.groups import WORST_GROUP, check_can_choose_by_group
from tdcl.runs.folder import Run
from tdcl.runs.log import RunLog, check_reporter
from tdcl.runs.records import Results, Role, Seconds
from tdcl.sampling import derive_seed
from tdcl.schedulers.plan import Plan
from tdcl.stages.context import Context
from tdcl.stages.run_stage import RunStage
from tdcl.storage import write_json
from tdcl.training.lesson import Leg, Lesson, Start, Thinning

log = logging.getLogger(__name__)


class Teaching(RunStage):
    takes: ClassVar[tuple[type, ...]] = (Job, Splits, Start, Supervision)
    number: int = 0  # of the round, if it is one

    def check(self, context: Context) -> None:
        from tdcl.inference.generation import check_has_prompts, needs_writing

        job, train, objective = self.job, self.splits.train, self.job.goal.objective
        check_reporter(job.runtime.report_to)
        if job.training.class_weights != "none" and (train.labels is None or not train.has_classes):
            raise UserError(f"--class-weights needs classes, and {objective.name} has none. Drop it.")
        if job.training.head_start and not objective.takes_head_start(train):
            raise UserError(f"--head-start needs classes, label sets or numbers, and not {objective.name}. Drop it.")
        if job.training.head_shrink and not (job.training.head_start or "head_start" in job.recipe.chooses):
            raise UserError("--head-shrink scales a head start, but there is none. Add --head-start, or drop it.")
        if job.goal.best_metric.name == WORST_GROUP:
            check_can_choose_by_group(self.splits.guide or self.splits.dev)
        super().check(context)
        if needs_writing(job.goal.metrics):
            check_has_prompts(context.pretrained(job).encode(self.splits.dev))

    def given(self, inputs: Mapping[str, Any]) -> Self:
        """This stage, with any job, splits and start among its inputs in place of its own."""
        job, start = self.input_of(Job, inputs) or self.job, self.input_of(Start, inputs)
        job = job.replace(model=start.model) if start else job
        return replace(self, job=job, splits=self.input_of(Splits, inputs) or self.splits)

    def lesson(self, context: Context, plan: Plan, inputs: Mapping[str, Any], vectors: Vectors | None = None) -> Lesson:
        data, options = context.pretrained(self.job).encode(self.splits.train), self.job.training
        leg = Leg(data, plan, options, self.row_weights(inputs), self._thinning(context))
        start = self.input_of(Start, inputs) or Start(options.model, vectors)
        return Lesson(start, [leg], records_dynamics=self.role == Role.TEACHER)

    def row_weights(self, inputs: Mapping[str, Any]) -> NDArray[np.float32] | None:
        supervision = [value for value in inputs.values() if isinstance(value, Supervision)]
        if self.job.training.class_weights == "balanced":
            supervision.append(Supervision.balancing(self.splits.train))
        return loss_weights(supervision, self.splits.train)

    def _thinning(self, context: Context) -> Thinning | None:
        """Only beside guessed classes of single texts. Other labels may turn on one word."""
        train = self.splits.train
        if train.guessed is None or not train.has_classes or train.pairs is not None:
            return None
        special = context.pretrained(self.job).tokenizer.all_special_ids
        return Thinning(special, derive_seed(self.job.training.seed, "round", self.number))

    def teach(
        self,
        context: Context,
        folder: Path,
        lesson: Lesson,
        teacher_seconds: float = 0,
        baseline: Results | None = None,
    ) -> None:
        from tdcl.inference.usage import Usage
        from tdcl.stages.examining import Examiner
        from tdcl.training.loop import Dev, Site
        from tdcl.training.train import train

        job, splits, pretrained, results = self.job, self.splits, context.pretrained(self.job), None
        learnt = self.labelled_rows
        began, probe = time.perf_counter(), self._probe_outputs(context, Run(folder))
        probe_seconds, commonest = time.perf_counter() - began, job.goal.objective.commonest_output(learnt)
        site = Site(
            title=self.name.replace("shards/", "shard teacher "),
            folder=folder,
            request_folders=list(context.held_folders),
            runtime=job.runtime,
            hardware=context.hardware(job),
            processes=context.processes,
            log=RunLog(folder, job.runtime.report_to, job.options),
            started=time.perf_counter(),
        )
        languages = splits.dev_languages.values() if job.training.track_languages else ()
        guide = pretrained.encode(splits.guide) if splits.guide else None
        dev = Dev(pretrained.encode(splits.dev), guide, list(map(pretrained.encode, languages)))
        usage = Usage.of_job(job.options, pairs=splits.train.pairs is not None)
        try:
            trained = train(lesson, pretrained, job.goal, dev, usage, site)
            trainer, state = trained.trainer, trained.trainer.state
            seen = None if job.task.synthetic else learnt
            examiner = Examiner(trained.predictor, trained.calibrator, job.goal, seen, commonest, probe)
            encode = replace(pretrained, objective=trained.predictor.objective).encode
            if splits.tests:
                names = ", ".join(splits.tests)
                log.info("%s: testing the best checkpoint (step %d) on %s", site.title, state.best_step, names)
            with trainer.evaluating():
                dev_result = examiner.on_dev(dev.split, trained.dev_outputs, site.title)
                tests = {
                    name: examiner.on(name, encode(test), splits.kind_of(name)) for name, test in splits.tests.items()
                }
            results = Results(
                total_steps=state.step,
                curriculum_steps=trainer.curriculum_steps,
                best_step=state.best_step,
                stopped_early=trainer.stopped_early,
                dynamics_epochs=state.step // lesson.legs[0].steps_per_epoch if lesson.records_dynamics else None,
                skipped=trainer.skipped,
                dev=dev_result,
                tests=tests,
                temperature=trained.calibrator.temperature if trained.calibrator else None,
                commonest_output=commonest,
                seconds=Seconds(
                    teacher=teacher_seconds,
                    train=state.train_seconds,
                    eval=state.eval_seconds + probe_seconds,
                    fit=trained.fit_seconds,
                    total=teacher_seconds + probe_seconds + trainer.elapsed,
                ),
                ran_with={"device": site.where, "precision": site.hardware.precision, "path": state.path},
                baseline=baseline and baseline.on_tests(tests),
            )
            context.on_main(lambda: examiner.store(folder))
            results = self.with_findings(results, context, folder)
        finally:
            site.log.close(results)
        context.on_main(lambda: write_json(folder / "results.json", results.to_json()))

    @property
    def labelled_rows(self) -> Examples:
        """All that the model has learnt with real labels."""
        return self.splits.train.without_guesses

    def with_findings(self, results: Results, context: Context, folder: Path) -> Results:
        """Whatever else the stage measures, once the predictions are stored."""
        return results

    def _probe_outputs(self, context: Context, run: Run) -> dict[str, Any]:
        """While the frozen model is still at hand. Each split costs a pass, so dev only stands in for tests."""
        from tdcl.stages.probing import probe_outputs

        splits, pretrained, hardware = self.splits, context.pretrained(self.job), context.hardware(self.job)
        headline = splits.tests if any(test.is_labelled for test in splits.tests.values()) else {"dev": splits.dev}
        objective, shelf = pretrained.objective, pretrained.shelf
        return context.on_main(lambda: probe_outputs(run, headline, objective, hardware, shelf, splits.train))

    def untested(self, run: Run) -> dict[str, Examples]:
        """The test sets on which a finished run has no result."""
        done = {name: result.fingerprint for name, result in run.outcome.tests.items()}
        return {name: test for name, test in self.splits.tests.items() if done.get(name) != test.fingerprint}

    def complete(self, context: Context, run: Run) -> None:
        if untested := self.untested(run):
            from tdcl.stages.retesting import retest

            log.info("%s has already finished, so it is only tested on %s", run.path, ", ".join(untested))
            context.on_main(lambda: retest(Run(run.path), self.job, self.splits, untested))
