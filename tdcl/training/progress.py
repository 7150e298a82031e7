"""The training loop's progress bar."""

from tdcl.progress import showing_progress

__all__ = ["showing_progress"]
