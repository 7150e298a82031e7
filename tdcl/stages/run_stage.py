"""What the stages that make a run share: a folder of their own, and a model that has been checked."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from tdcl.difficulty.scores import Scores
from tdcl.errors import UserError
from tdcl.messages import log
from tdcl.runs.create import create_run, shared_folder
from tdcl.runs.folder import Run
from tdcl.runs.records import Role, RunConfig
from tdcl.stages.base import Stage
from tdcl.stages.context import Context
from tdcl.stages.identity import describe_run
from tdcl.storage import remove


class RunStage(Stage[Run]):
    role: ClassVar[Role]
    gives: ClassVar[type[Run]] = Run

    def describe(self, given: Scores | None = None) -> RunConfig:
        return describe_run(self.job, self.splits, self.role, given)

    def folder_in(self, home: Path) -> Path:
        """One that waits for no other stage can be shared."""
        if self.job.runtime.teachers_dir and not self.inputs:
            return shared_folder(Path(self.job.runtime.teachers_dir), self.describe())
        return home / self.name

    def check(self, context: Context) -> None:
        from tdcl.models.adapters import check_peft
        from tdcl.models.lightening import lowest_weights
        from tdcl.models.loading import check_vocabulary
        from tdcl.models.readable import check_knows_the_script

        job, splits, pretrained = self.job, self.splits, context.pretrained(self.job)
        context.hardware(job)
        if job.training.lora_rank:
            check_peft()
        if job.training.frozen_layers and self.role != Role.PROBE:
            lowest_weights(pretrained.borrow(splits.train).model, job.training.frozen_layers, pretrained.name)
        if not context.is_first("model", pretrained.name, pretrained.max_length):
            return
        check_knows_the_script(pretrained.name, pretrained.tokenizer, splits.train)
        loaded = pretrained.borrow(splits.train)
        if job.runtime.gradient_checkpointing and not loaded.model.supports_gradient_checkpointing:
            raise UserError(
                f"transformers has no gradient checkpointing for {pretrained.name}. Drop --gradient-checkpointing."
            )
        if pretrained.objective.reads_parts:  # its encoding may refuse rows
            pretrained.encode(splits.train)
        if len(pretrained.tokenizer) > getattr(loaded.model.config, "vocab_size", 0):
            for split in (splits.train, splits.dev, *splits.tests.values()):
                check_vocabulary(loaded.model, pretrained.name, pretrained.encode(split).tokens.ids.max())
        for note in loaded.notes:
            log.warning(note)

    def run(self, context: Context, folder: Path | None, inputs: Mapping[str, Any]) -> Run:
        """The runner has already locked and created the last stage's folder."""
        assert folder is not None
        is_created, run = folder in context.held_folders, self.gives(folder)
        with context.holding(folder, wait=bool(self.job.runtime.teachers_dir)):
            if not is_created:
                config = self.describe()
                config = replace(config, options={**config.options, "save_dir": str(folder)})
                context.on_main(lambda: create_run(folder, config, self.job.default_of))
            if context.on_main(lambda: run.finished):
                self.complete(context, Run(folder))
            else:
                self.make(context, folder, inputs)
            context.on_main(lambda: remove(folder / "checkpoint"))
        return run

    def make(self, context: Context, folder: Path, inputs: Mapping[str, Any]) -> None:
        """Writes results.json last, since that marks the run as finished."""
        raise NotImplementedError

    def complete(self, context: Context, run: Run) -> None:
        """Adds whatever a finished run lacks."""
