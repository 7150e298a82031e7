"""Train one model. The same command again resumes, or reprints the result.

examples:
  tdcl-train --train-file tickets.csv --text-columns body \\
      --label-column queue --scheduler auto --save-dir runs/tickets
  tdcl-train --task demo --scheduler compvar"""

import tdcl
from tdcl.api.train import train_teachers
from tdcl.messages import is_main_process
from tdcl.reporting.run_summary import run_summary
from tdcl_cli.help import OWN_DATA
from tdcl_cli.parsing import Parser, parse_job
from tdcl_cli.shell import command

_FIRST_RUN = {
    "data": f"{OWN_DATA} dev_file test_file unlabelled task",
    "training": "scheduler model distil_from objective epochs lr batch_size",
    "running": "save_dir config",
}


@command
def main(argv: list[str]) -> None:
    parser = Parser("tdcl-train", __doc__, "(--train-file FILE | --task NAME) [options]", _FIRST_RUN)
    parser.add_argument("--teachers-only", action="store_true", help="train the teachers into --teachers-dir, and stop")
    options = parse_job(parser, argv)
    if options.pop("teachers_only", False):
        train_teachers(options)
        return
    run = tdcl.train(**options)
    if is_main_process():
        print(run_summary(run, options.get("metrics", ())))


if __name__ == "__main__":
    raise SystemExit(main())
