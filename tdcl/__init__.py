"""Curriculum learning from training dynamics. docs/python.md describes these names."""

from tdcl import sampling
from tdcl.api import score, train
from tdcl.data.examples import Examples, Splits
from tdcl.difficulty import Difficulty, register_difficulty, score_dynamics
from tdcl.difficulty.dynamics import Dynamics
from tdcl.difficulty.score_files import read_scores, write_scores
from tdcl.difficulty.scores import Scores
from tdcl.difficulty.suspects import find_suspects
from tdcl.errors import CurriculumWarning, UserError
from tdcl.options import option
from tdcl.plugins import load_plugins
from tdcl.runs.folder import Run
from tdcl.schedulers import Scheduler, register_scheduler
from tdcl.schedulers.course import Course
from tdcl.schedulers.phases import Phase
from tdcl.schedulers.plan import Plan
from tdcl.schedulers.planning import make_plan
from tdcl.settings import DataOptions
from tdcl.tasks import Task, register_task
from tdcl.version import __version__

__all__ = [
    "Course",
    "CurriculumWarning",
    "DataOptions",
    "Difficulty",
    "Dynamics",
    "Examples",
    "Phase",
    "Plan",
    "Run",
    "Scheduler",
    "Scores",
    "Splits",
    "Task",
    "UserError",
    "__version__",
    "find_suspects",
    "load_plugins",
    "make_plan",
    "option",
    "read_scores",
    "register_difficulty",
    "register_scheduler",
    "register_task",
    "sampling",
    "score",
    "score_dynamics",
    "train",
    "write_scores",
]
