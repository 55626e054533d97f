#!/usr/bin/env bash
# Sets up .venv if need be, then does one job.
#   ./do setup   nothing more
#   ./do run     compile and simulate the SigLIP MLP, and check it against f32
#   ./do test    lint, type-check and run every test
#   ./do wheel   install the wheel outside the checkout and run it; --all does the sdist and a git URL too
#   ./do docs    write docs/reference from the source
set -euo pipefail
cd "$(dirname "$0")"

setup() {
  if ! cmp -s pyproject.toml .venv/installed.toml; then
    [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
    .venv/bin/python -m pip install --quiet --disable-pip-version-check -e '.[test]'
    cp pyproject.toml .venv/installed.toml
  fi
  export PATH="$PWD/.venv/bin:$PATH"
}

case "${1:-}" in
setup)
  setup
  ;;
run)
  setup
  ipu run example:siglip-mlp --check "${@:2}"
  ;;
test)
  setup
  export OPENBLAS_NUM_THREADS=1
  # Hundreds of short commands follow, and some environments forbid them to write bytecode.
  python -m compileall -q ipu_dialects ipu_passes ipu_target device schemas tools
  ruff check
  ruff format --check
  pyright & # It uses one core, so the lit tests run beside it.
  lit --succinct --verbose -j 2 test/lit
  wait $!
  pytest -q -n 2 --dist worksteal "${@:2}"
  ;;
wheel)
  setup
  python tests/install/check_install.py "${@:2}"
  ;;
docs)
  setup
  python docs/reference/generate.py
  ;;
*)
  sed -n '2,7s/^# //p' "./$(basename "$0")" >&2
  exit 2
  ;;
esac
