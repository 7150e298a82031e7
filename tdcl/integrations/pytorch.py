"""For a plain PyTorch loop. Nothing here assumes text."""

from tdcl.integrations._recorder import Recorder
from tdcl.integrations._sampler import PlanSampler

__all__ = ["PlanSampler", "Recorder"]
