"""A study folder: study.json lists the arms and seeds, and each pair has a run in ARM/seed-N."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tdcl.errors import UserError
from tdcl.job import short_hash
from tdcl.runs.folder import Run
from tdcl.storage import read_json, reading, write_json

BASELINE = "random"


def arm_folder(arm: str) -> str:
    """A readable name, with a hash wherever two arms might otherwise share it."""
    readable = re.sub(r"[^a-z0-9]+", "-", arm.lower()).strip("-")[:60]
    return readable if readable == arm and arm not in ("teachers", "report") else f"{readable}-{short_hash(arm)[:6]}"


@dataclass(frozen=True)
class Study:
    path: Path
    arms: Sequence[str] = ()
    seeds: Sequence[int] = ()
    settings: Mapping[str, object] | None = None  # what all the arms share

    @classmethod
    def open(cls, path: Path) -> "Study":
        """The study in `path`, or an empty one."""
        if (path / "config.json").exists():
            raise UserError(f"{path} holds a single run, not a study. Choose another --save-dir.")
        if not (path / "study.json").exists():
            return cls(path)
        stored = read_json(path / "study.json")
        with reading(path / "study.json"):
            return cls(path, list(map(str, stored["arms"])), list(map(int, stored["seeds"])), stored["settings"])

    def save(self) -> None:
        write_json(self.path / "study.json", {"arms": self.arms, "seeds": self.seeds, "settings": self.settings})

    def run(self, arm: str, seed: int) -> Run:
        return Run(self.path / arm_folder(arm) / f"seed-{seed}")

    def finished(self) -> dict[str, dict[int, Run]]:
        """The finished runs by arm and seed. An arm with none is left out."""
        runs = {arm: {seed: self.run(arm, seed) for seed in self.seeds} for arm in self.arms}
        done = {arm: {seed: run for seed, run in seeds.items() if run.finished} for arm, seeds in runs.items()}
        return {arm: seeds for arm, seeds in done.items() if seeds}
