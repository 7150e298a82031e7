"""Start-up time, and the time and memory of everything around training at two sizes of data."""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import compile_as_pip_does, peak_bytes, race, show

EPOCHS, BATCH = 3, 32


def write_data(path: Path, size: int) -> None:
    """Synthetic sentences of twelve words, in three classes."""
    rng = np.random.default_rng(0)
    words = np.array(["the", "rain", "bread", "was", "late", "again", "my", "card", "never", "came", "today", "why"])
    with path.open("w") as stream:
        stream.write("text,label\n")
        for start in range(0, size, 3000):  # small parts, which leave the peak memory alone
            rows = words[rng.integers(0, len(words), (min(3000, size - start), 12))].tolist()
            stream.writelines(f"{' '.join(row)},{'abc'[number % 3]}\n" for number, row in enumerate(rows))


def measure(size: int, model: str) -> dict[str, tuple[float, int]]:
    """Each stage's seconds, and how far the process's peak memory has risen by its end."""
    import tdcl
    from tdcl.data.tokenising import tokenize
    from tdcl.models.loading import load_tokenizer
    from tdcl.tasks.from_table import Columns, ExampleReader
    from tdcl.training.recording import DynamicsWriter

    tokenizer, stages = load_tokenizer(model), {}
    with tempfile.TemporaryDirectory() as name:
        folder, logits = Path(name), np.random.default_rng(0).normal(size=(BATCH, 3)).astype(np.float32)
        write_data(folder / "train.csv", size)
        floor, began = peak_bytes(), time.perf_counter()

        def lap(stage: str) -> None:
            nonlocal began
            stages[stage], began = (time.perf_counter() - began, peak_bytes() - floor), time.perf_counter()

        examples = ExampleReader(Columns(), "utf-8").read(folder / "train.csv", "train")
        _ = examples.fingerprint
        lap("loading")
        _ = tokenize(examples, tokenizer, 128)
        lap("tokenising")
        recorder, steps = DynamicsWriter(folder / "dynamics", size), -(-size // BATCH)
        recorder.start(tdcl.Dynamics.about(examples, ["logits"]))
        for step, rows in enumerate(tdcl.make_plan("random", size, batch_size=BATCH, total_steps=EPOCHS * steps), 1):
            recorder.add(rows, logits[: len(rows)])
            if step % steps == 0:
                recorder.end_epoch(step // steps - 1)
        lap("recording")
        tdcl.write_scores(tdcl.score_dynamics(tdcl.Dynamics.load(folder / "dynamics")), folder / "scores.parquet")
        lap("scoring")
    return stages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[400_000, 4_000_000])
    parser.add_argument("--model", default="google/bert_uncased_L-2_H-128_A-2", help="only its tokenizer is used")
    arguments = parser.parse_args()

    compile_as_pip_does()
    commands = {"import tdcl": ["-c", "import tdcl"], "tdcl-train --help": ["-m", "tdcl_cli.train", "--help"]}
    starts = {
        name: lambda words=words: subprocess.check_output([sys.executable, *words]) for name, words in commands.items()
    }
    for name, taken in race(starts, rounds=7).items():
        print(f"{name}: {taken:.2f} s")

    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        results = [pool.apply(measure, (size, arguments.model)) for size in arguments.sizes]
    rows = [
        [stage, *(f"{result[stage][0]:.1f} s, {result[stage][1] / 1e9:.2f} GB" for result in results)]
        for stage in results[0]
    ]
    show(["stage", *(f"{size:,} examples" for size in arguments.sizes)], rows)


if __name__ == "__main__":
    main()
