"""One file per task: its sources, labels, splits and default settings."""

from tdcl.tasks import custom, demo, glue, massive, mldoc, pawsx, sib200, xcopa, xnli
from tdcl.tasks.base import TASKS, Task, register_task

__all__ = [
    "TASKS",
    "Task",
    "custom",
    "demo",
    "glue",
    "massive",
    "mldoc",
    "pawsx",
    "register_task",
    "sib200",
    "xcopa",
    "xnli",
]
