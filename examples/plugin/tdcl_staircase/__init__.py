"""An example plugin. Importing it registers a scheduler, a metric and a task."""

from . import metric, scheduler, task

__all__ = ["metric", "scheduler", "task"]
