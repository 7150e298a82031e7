"""Where a teacher pays: other languages, a small student, and the next rows to label.

python benchmarks/teacher.py --data DIR
python benchmarks/teacher.py --data DIR --parts languages distil --seeds 1

A stopped benchmark carries on. `speed` times the models of `distil`, and needs a quiet machine."""

import argparse
import logging
from pathlib import Path

import teacher_auto
import teacher_distil
import teacher_languages
import teacher_next

# Each with its folder, which parts that use the same runs share.
_PARTS = {
    "languages": ("languages", teacher_languages.run),
    "safety": ("languages", teacher_languages.run_on_other_pools),
    "sib200": ("languages", teacher_languages.run_on_sib200),
    "control": ("languages", teacher_languages.run_control),
    "auto": ("auto", teacher_auto.run),
    "distil": ("distil", teacher_distil.run),
    "speed": ("distil", lambda _, folder, seeds: teacher_distil.time_predicting(folder, seeds[0])),
    "next": ("next", teacher_next.run),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public datasets")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--save-dir", type=Path, default=Path("runs/teacher"))
    arguments = parser.parse_args()
    logging.getLogger("tdcl").setLevel(logging.ERROR)
    for folder, run in map(_PARTS.get, arguments.parts):
        run(arguments.data, arguments.save_dir / folder, arguments.seeds)


if __name__ == "__main__":
    main()
