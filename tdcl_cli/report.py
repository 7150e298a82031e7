"""Draw the tables, plots and HTML page of a run or a study, from its folder.

examples:
  tdcl-report runs/my-study
  tdcl-report runs/before runs/after   # runs: compare each with the first
  tdcl-report runs/before runs/after --test-file latest.csv
  tdcl-report runs/small --guesses guessed.xlsx
  tdcl-report runs/xnli runs/pawsx     # studies: one table across them"""

from pathlib import Path

from tdcl.api.report import export_guesses, report
from tdcl.inference.locating import run_at
from tdcl_cli.evaluate import add_test_flags
from tdcl_cli.parsing import Parser
from tdcl_cli.shell import command

_FIRST_RUN = {
    "folders": "paths output guesses",
    "comparing runs": "test_file text_columns label_column group_column label_map",
}
_ABOUT_TRAINING = """task train_file dev_file dev_share dataset dataset_config data max_train_examples split_copies
    holdout_latest date_order"""


@command
def main(argv: list[str]) -> None:
    parser = Parser("tdcl-report", __doc__, "RUN_OR_STUDY... [--test-file FILE] [-o DIR]", _FIRST_RUN)
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="RUN_OR_STUDY", help="folders that tdcl-train or tdcl-study made"
    )
    parser.add_output("where to write; else in the folder, or for several in the last one's comparison/", "DIR")
    about = "take p-values from approximate randomisation of the test predictions, as the paper's code does"
    parser.add_argument("--randomisation-test", dest="randomised", action="store_true", help=about)
    about = "write the labels that a model guessed for the run to this table, in place of a report"
    parser.add_argument("--guesses", type=Path, metavar="FILE", help=about)
    parser.first_pass(argv)
    add_test_flags(parser, next(filter(None, map(run_at, reversed(argv))), None), "custom", _ABOUT_TRAINING.split())
    given = parser.parse(argv)
    given.pop("user_dir", None)
    print(export_guesses(**given) if "guesses" in given else report(**given))


if __name__ == "__main__":
    raise SystemExit(main())
