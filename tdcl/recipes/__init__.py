"""Which runs a job makes: short lists of stages. A plugin finds here all that it needs for its own."""

from tdcl.recipes import auto, curriculum, distilling
from tdcl.recipes.base import RECIPES, Recipe, register_recipe
from tdcl.stages.base import Stage
from tdcl.stages.score import scoring_stages
from tdcl.stages.student import Student
from tdcl.stages.teacher import Teacher
from tdcl.training.lesson import Start

__all__ = [
    "RECIPES",
    "Recipe",
    "Stage",
    "Start",
    "Student",
    "Teacher",
    "auto",
    "curriculum",
    "distilling",
    "register_recipe",
    "scoring_stages",
]
