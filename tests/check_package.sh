#!/usr/bin/env bash
# Builds the sdist, then the wheel from it, and runs a teacher and a student from a fresh environment.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
"$1" -m venv "$work/env"
cd "$work"

# From a copy, since an install may be building in the checkout at the same time.
mkdir source
cp -r "$root"/{pyproject.toml,setup.py,MANIFEST.in,README.md,LICENSE,CITATION.cff,csrc,tdcl,tdcl_cli} source
find source -name '*.so' -delete

env/bin/python -m pip install --quiet build
env/bin/python -m build --outdir dist source >build.log 2>&1 || { cat build.log; exit 1; }
env/bin/python -m pip install --quiet --no-compile --constraint "$root/constraints.txt" dist/*.whl
test -f env/lib/*/site-packages/tdcl/py.typed
test -f env/lib/*/site-packages/tdcl/_sampling.pyi

PYTHONPATH="$root/tests" env/bin/python -c "import tiny_models; tiny_models.save_model('model')" 2>/dev/null
env/bin/tdcl-train --task demo --demo-size 100 --scheduler compvar --model model --epochs 2 --save-dir run 2>train.log |
  grep "student (compvar" || { cat train.log; exit 1; }
env/bin/tdcl-report run | grep report.html
printf 'text\nrain\n' >new.csv
env/bin/tdcl-predict run new.csv -o new.xlsx
