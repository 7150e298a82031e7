"""What the benchmarks share."""

import compileall
import json
import os
import platform
import re
import resource
import statistics
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tdcl.metrics.display import figure
from tdcl.reporting.tables import TextTable
from tdcl.storage import write_text


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def compile_as_pip_does() -> None:
    """Without bytecode, every process that imports torch would take seconds longer."""
    checkout = Path(__file__).parents[1]
    for folder in (checkout / "tdcl", checkout / "tdcl_cli", sysconfig.get_path("purelib")):
        compileall.compile_dir(folder, quiet=2)


def race(contenders: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds. The contenders take turns, so that a change in the machine's speed hits them alike."""
    times = [{name: seconds(work) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: statistics.median(lap[name] for lap in times) for name in contenders}


def spread(ratios: Sequence[float]) -> str:
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"


def gain_cells(scores: Sequence[Sequence[float]]) -> list[str]:
    """From each seed's shares before and after: their means, the mean gain, and each seed's, all in points."""
    before, after = (100 * statistics.fmean(side) for side in zip(*scores, strict=True))
    by_seed = ", ".join(f"{100 * (new - old):+.1f}" for old, new in scores)
    return [f"{before:.1f}", f"{after:.1f}", f"{after - before:+.1f}", by_seed]


def gap_cell(mean: float, low: float | None, high: float | None, is_share: bool) -> str:
    """With half of its interval, which one seed lacks."""
    interval = "" if low is None or high is None else f" ±{figure((high - low) / 2, is_share)}"
    return figure(mean, is_share, signed=True) + interval


def remembered(path: Path, work: Callable[[], Any]) -> Any:
    """What `work` returns, kept as JSON so that a stopped benchmark carries on."""
    if not path.exists():
        write_text(path, json.dumps(work()))
    return json.loads(path.read_text(encoding="utf-8"))


def best_rate(rate: float, factor: float, dev_score: Callable[[float], float]) -> float:
    """Climbs by this factor until neither neighbour is better."""
    for step in (factor, 1 / factor):
        while dev_score(neighbour := float(f"{rate * step:.3g}")) > dev_score(rate):
            rate = neighbour
    return rate


def peak_bytes() -> int:
    """This process's largest resident size so far."""
    if sys.platform == "linux":  # getrusage would include the parent's peak from before the exec
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def show(header: list[str], rows: list[list[str]]) -> None:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    print(TextTable(header, rows, f"{names[0] if names else platform.machine()}, {os.cpu_count()} cores").text())
