"""Evaluate a run or a model folder, and write its predictions. A run remembers its task and columns.

tdcl-eval runs/my-run --split de fr
tdcl-eval runs/my-run --test-file new.csv -o predictions.csv
tdcl-eval my-model --task sib200"""

import logging
from pathlib import Path

from tdcl.data.export import check_output, write_table
from tdcl.errors import UserError
from tdcl.experiments.assessment import assess, options_for, task_for
from tdcl.job import Layout
from tdcl.reporting.single import evaluation_summary
from tdcl.runs.folder import Run, check_has_model
from tdcl_cli.parsing import Parser, first_pass
from tdcl_cli.shell import command

log = logging.getLogger("tdcl")

_RUN_MARKS = ("log.jsonl", "dynamics/meta.json")  # a model's folder has a config.json too


@command
def main(argv: list[str]) -> None:
    parser = Parser("tdcl-eval", __doc__, "%(prog)s RUN_OR_MODEL [options]")
    parser.add_argument("path", metavar="RUN_OR_MODEL", help="a run folder, or a trained model's folder or hub id")
    parser.add_argument("--split", nargs="+", metavar="NAME", help="train, dev or test splits (default: the tests)")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="predictions: .csv, .tsv, .jsonl or .parquet")
    # The run decides which flags exist, so it must be found before they are parsed.
    run = next((Run(word) for word in argv if any(Path(word, name).exists() for name in _RUN_MARKS)), None)
    if run:
        check_has_model(run)
    task = task_for(run, first_pass(argv))
    layout = Layout.of({"task": task})
    parser.add_job_flags(
        [Layout(layout.groups, {"max_length": None})], {"scheduler", *layout.options} - {*options_for(task)}
    )
    given = parser.parse(argv)
    path, splits, output = map(given.pop, ("path", "split", "output"))
    if run and not (run.path / "best").is_dir():
        raise UserError(f"{run.path} has no best/ yet. Run its command again to finish it.")
    if output:
        check_output(output)

    assessment = assess(str(run.path / "best") if run else path, run, given, splits)
    print(evaluation_summary(assessment.results))
    if output:
        write_table(output, assessment.predictions)
        log.info("Wrote the predictions to %s", output)
    elif "correct" not in assessment.predictions:
        log.info("Add -o FILE to save the predictions")


if __name__ == "__main__":
    raise SystemExit(main())
