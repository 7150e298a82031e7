"""Draw the tables, plots and HTML page of a run or a study, from what is stored in its folder.

tdcl-report runs/my-study"""

from pathlib import Path

from tdcl_cli.parsing import Parser, first_pass
from tdcl_cli.shell import command


@command
def main(argv: list[str]) -> None:
    parser = Parser("tdcl-report", __doc__)
    parser.add_argument("path", type=Path, metavar="RUN_OR_STUDY")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="where to write (default: the folder itself)")
    first_pass(argv)
    options = parser.parse(argv)
    from tdcl.reporting.report import write_report

    print(write_report(options["path"], options["output"]))


if __name__ == "__main__":
    raise SystemExit(main())
