"""tdcl-study."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from tdcl.api.report import report
from tdcl.config.components import Components
from tdcl.config.fields import build, option, values_of
from tdcl.errors import UserError
from tdcl.messages import is_main_process, log
from tdcl.overwriting import about_to_write
from tdcl.runs.study import report_paths
from tdcl.studies import launching
from tdcl.studies.arms import Design
from tdcl.studies.controls import design_study
from tdcl.studies.running import steps_of, train_study
from tdcl.studies.sweeps import design_with_sweep, parse_grid


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    seeds: tuple[int, ...] = option((1, 2, 3), "each arm runs once with each", at_least=0)
    controls: bool = option(False, "add each arm in random and hard-first order, and shorter and longer random arms")
    sweep: tuple[str, ...] = option((), "tune every arm on dev, and test the winners", metavar="NAME=A,B")
    sweep_seeds: tuple[int, ...] = option((), "to tune with; else the first seed", at_least=0)
    launcher: Literal["local", "slurm"] | None = option(None, "run side by side here, or submit to a cluster")
    jobs: int | None = option(None, "runs at once, for --launcher local; else 2", at_least=1)
    slurm: tuple[str, ...] = option((), "options for sbatch, such as partition=gpu", metavar="NAME=VALUE")

    def __post_init__(self) -> None:
        for own, other, is_alone in [
            ("--sweep-seeds", "--sweep", self.sweep_seeds and not self.sweep),
            ("--jobs", "--launcher local", self.jobs and self.launcher != "local"),
            ("--slurm", "--launcher slurm", self.slurm and self.launcher != "slurm"),
        ]:
            if is_alone:
                raise UserError(f"{own} is for {other}. Add that, or drop it.")
        if self.sweep and self.controls:
            raise UserError("--controls needs arms that train alike. Sweep first, then give its choice to a new study.")
        if self.launcher:
            launching.check_submitit()


def study(arms: Mapping[str, Any], words: Sequence[str], print_commands: str | None = None, **options: Any) -> str:
    """Returns the report, or the commands, as text. A cluster's last job is tdcl-study again, with these `words`."""
    own = build(StudyOptions, options)
    common = {name: value for name, value in options.items() if name not in values_of(own)}
    designer: Callable[..., Design] = partial(design_study, with_all_controls=own.controls)
    if own.sweep:
        grid = parse_grid(own.sweep, [Components.of(common | arm) for arm in arms.values()])
        designer = partial(design_with_sweep, grid=grid, tuning_seeds=own.sweep_seeds or own.seeds[:1])
    with about_to_write(*report_paths(Path(common["save_dir"])) if "save_dir" in common else ()):
        design = designer(common, arms, own.seeds)
    if print_commands:
        return _commands(design, print_commands, has_rounds=bool(own.sweep))
    while True:
        if own.launcher == "slurm" and design.waiting:
            launching.submit_to_slurm(design, launching.slurm_settings(own.slurm), words)
            return ""
        if own.launcher == "local" and design.waiting:
            launching.run_locally(design, own.jobs or 2)
        else:
            train_study(design)
        # A sweep's winners, and a control's budget, are known only once other runs have finished.
        if (
            not (own.controls or own.sweep or design.lacks_controls)
            or not (design := designer(common, arms, own.seeds)).waiting
        ):
            return report([design.study.path]) if is_main_process() else ""


def _commands(design: Design, which: str, *, has_rounds: bool) -> str:
    design.study.save()
    teachers, runs = steps_of(design, design.entries)
    awaited = {name for step in runs for name in step.after}
    baselines = [step for step, it in zip(runs, design.entries, strict=True) if not it.baseline or step.name in awaited]
    students = [step for step in runs if step not in baselines]
    steps = {"all": baselines + students, "teachers": baselines + teachers, "students": students}[which]
    is_tuning = has_rounds and not design.study.sweep
    last = (
        "this command again"
        if is_tuning or design.lacks_controls
        else shlex.join(["tdcl-report", str(design.study.path)])
    )
    log.info("Run the teachers first, then the students, then: %s", last)
    return "\n".join(shlex.join(["tdcl-train", *step.words]) for step in steps)
