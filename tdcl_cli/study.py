"""Compare schedulers with random order, over several seeds. The same command
again carries on, and may add arms or seeds. An arm is SCHEDULER or
SCHEDULER:DIFFICULTY, with any flags of its own in the same quotes.

examples:
  tdcl-study --train-file tickets.csv --test-file test.csv --schedulers auto
  tdcl-study --task demo --schedulers "comp --teacher-epochs 3" anneal:length
  tdcl-study --task massive --schedulers auto "auto --unlabelled"
"""

import shlex
from collections.abc import Mapping
from typing import Any

from tdcl.api.study import StudyOptions, study
from tdcl.config.fields import flag
from tdcl.errors import UserError
from tdcl.runs.study import BASELINE
from tdcl_cli.help import OWN_DATA
from tdcl_cli.parsing import Parser
from tdcl_cli.shell import command

_DEFAULT_ARMS = ["random", "anneal", "annealvar", "comp", "compvar"]
_FIRST_RUN = {
    "data": f"{OWN_DATA} test_file task",
    "study": "schedulers seeds controls sweep",
    "training": "model epochs save_dir",
}


@command
def main(argv: list[str]) -> None:
    parser = Parser("tdcl-study", __doc__, "(--train-file FILE | --task NAME) [options]", _FIRST_RUN)
    parser.add_argument("--schedulers", nargs="+", metavar="ARM", help=f"the arms (default: {' '.join(_DEFAULT_ARMS)})")
    about = "print one tdcl-train command per run, and train nothing; the teachers must finish first"
    parser.add_argument("--print-commands", nargs="?", const="all", choices=["all", "teachers", "students"], help=about)
    parser.add_options("study", StudyOptions)
    shared = parser.first_pass(argv)
    arms = {arm: _parse_arm(arm, shared) for arm in shared.get("schedulers", _DEFAULT_ARMS)}
    parser.add_job_flags(*(shared | own for own in arms.values()), skip=["scheduler", "seed"])
    options = parser.parse(argv)
    if not options.pop("schedulers", None) and "distil_from" in options:  # which takes no ranking
        arms = {BASELINE: arms[BASELINE]}
    if text := study(arms, argv, **options):
        print(text)


def _parse_arm(arm: str, shared: Mapping[str, Any]) -> dict[str, Any]:
    try:
        name, *words = shlex.split(arm)
        scheduler, _, difficulty = name.partition(":")
        words = ["--scheduler", scheduler, *(["--difficulty", difficulty] if difficulty else []), *words]
        parser = Parser("tdcl-train", None)
        parser.add_job_flags({**shared, **parser.first_pass(words)})
        options = parser.parse(words)
    except ValueError as error:
        raise UserError(f"In the arm {arm!r}: {error}") from error
    for owned in options.keys() & {"seed", "save_dir"}:
        raise UserError(f"The arm {arm!r} sets {flag(owned)}, which the study sets for each run. Remove it.")
    return options


if __name__ == "__main__":
    raise SystemExit(main())
