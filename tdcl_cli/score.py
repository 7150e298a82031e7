"""Write each training example's scores. Given task flags instead of a PATH, train the teacher first.

tdcl-score runs/my-run -o scores.csv
tdcl-score runs/my-run --per-epoch -o epochs.parquet
tdcl-score --task demo --difficulty cross-review -o scores.csv"""

import logging
import sys
from pathlib import Path
from typing import Any

import tdcl
from tdcl.data.export import check_output, typed_ids, write_delimited, write_table
from tdcl.difficulty.cartography import write_cartography
from tdcl.errors import UserError
from tdcl.experiments.sources import open_dynamics
from tdcl.messages import is_main_process
from tdcl.options import flag
from tdcl.runs.folder import read_dynamics
from tdcl_cli.parsing import Parser, parse_job
from tdcl_cli.shell import command

log = logging.getLogger("tdcl")


@command
def main(argv: list[str]) -> None:
    parser = Parser("tdcl-score", __doc__, "%(prog)s (PATH | --task NAME [options]) [-o FILE]")
    parser.add_argument("path", nargs="?", type=Path, metavar="PATH", help="a run, or a folder of training dynamics")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help=".csv, .tsv, .jsonl or .parquet; else CSV on standard output"
    )
    parser.add_argument("--per-epoch", action="store_true", help="write id, epoch, gold_probability, correct instead")
    parser.add_argument("--cartography", type=Path, metavar="DIR", help="export the logits to DIR/training_dynamics")
    parser.add_argument("--allow-unfinished", action="store_true", help="use the epochs that a stopped run has so far")
    options = parse_job(parser, argv)
    path, output, per_epoch, export, allow_unfinished = map(
        options.pop, ("path", "output", "per_epoch", "cartography", "allow_unfinished")
    )
    if output:
        check_output(output)
    dynamics, scores = _read(path, options, allow_unfinished) if path else _train(options, bool(per_epoch or export))
    if not is_main_process():
        return
    if dynamics and export:
        log.info("Wrote %d epochs to %s", dynamics.num_epochs, write_cartography(dynamics, export))
    table = dynamics.per_epoch_table() if dynamics and per_epoch else dict(scores) | {"id": typed_ids(scores.ids)}
    if output:
        if per_epoch:
            write_table(output, table)
        else:
            tdcl.write_scores(scores, output)
        epochs = f", from {dynamics.num_epochs} epochs," if dynamics else ""
        log.info("Wrote %s rows of %s%s to %s", f"{len(table['id']):,}", ", ".join(table), epochs, output)
    elif per_epoch or not export:
        write_delimited(sys.stdout, table)


def _read(path: Path, options: dict[str, Any], allow_unfinished: bool) -> tuple[tdcl.Dynamics, tdcl.Scores]:
    for name in options.keys() - {"user_dir"}:
        raise UserError(
            f"{flag(name)} is for training a teacher, but {path} is already trained. Give only one of them."
        )
    return open_dynamics(path, allow_unfinished=allow_unfinished)


def _train(options: dict[str, Any], need_dynamics: bool) -> tuple[tdcl.Dynamics | None, tdcl.Scores]:
    if "task" not in options:
        raise UserError("Name a run to score, or a --task to train a teacher on. See tdcl-score --help.")
    scores = tdcl.score(**options)
    if not need_dynamics:
        return None, scores
    if "epochs" not in (scores.teacher or {}) or "scores" in options:
        raise UserError("--per-epoch and --cartography need a teacher's dynamics. Drop --difficulty and --scores.")
    return read_dynamics(tdcl.Run(scores.source), epochs=options.get("teacher_epochs")), scores


if __name__ == "__main__":
    raise SystemExit(main())
