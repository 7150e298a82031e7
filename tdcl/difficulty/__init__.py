"""Training dynamics, the metrics made from them, and the files that hold both."""

from tdcl.difficulty import metrics
from tdcl.difficulty.base import DIFFICULTIES, Difficulty, register_difficulty, score_dynamics

__all__ = ["DIFFICULTIES", "Difficulty", "metrics", "register_difficulty", "score_dynamics"]
