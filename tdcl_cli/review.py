"""Choose a few rows for a person to check, and correct the other labels by them.
With --unlabelled, choose the rows that are most worth labelling next.
It accepts the flags of tdcl-train, so that one --config serves both.

examples:
  tdcl-review --train-file tickets.csv -o one.xlsx    # then fill in true_label
  tdcl-review --train-file tickets.csv --reviewed one.xlsx --export fixed.csv
  tdcl-train --train-file tickets.csv --reviewed one.xlsx --scheduler auto
  tdcl-review --train-file tickets.csv --unlabelled inbox.txt -o next.xlsx"""

import tdcl
from tdcl.api.review import RoundOptions
from tdcl.errors import UserError
from tdcl.messages import printable
from tdcl_cli.help import OWN_DATA
from tdcl_cli.parsing import Parser, parse_job
from tdcl_cli.shell import command

_FIRST_RUN = {
    "data": f"{OWN_DATA} id_column unlabelled",
    "sheets": "output count reviewed export",
    "running": "model config",
}


@command
def main(argv: list[str]) -> None:
    parser = Parser("tdcl-review", __doc__, "--train-file FILE [--reviewed FILE...] [-o FILE] [options]", _FIRST_RUN)
    parser.add_output("the next sheet to fill in: .xlsx or .csv")
    parser.add_options("sheets", RoundOptions)
    options = parse_job(parser, argv, skip={"export"})
    if options.get("export") == "onnx":  # tdcl-train's use of this flag
        del options["export"]
    if not options.keys() & {"output", "export", "reviewed"}:
        raise UserError("Name the sheet to write, such as -o round1.xlsx.")
    if findings := tdcl.review(**options).findings:
        print(printable(str(findings)))


if __name__ == "__main__":
    raise SystemExit(main())
