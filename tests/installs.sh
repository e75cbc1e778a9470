#!/usr/bin/env bash
# Installs onepass from a wheel, an sdist and the committed git tree, each into a clean
# environment outside the checkout, and runs the main job with it. Run it by `make package-test`.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cd "$checkout"
maturin build --release --out "$scratch/dist"
maturin sdist --out "$scratch/dist"
cp tests/main_job.py "$scratch"

cd "$scratch"
unset PYO3_PYTHON PYTHONPATH
for source in "$scratch"/dist/*.whl "$scratch"/dist/*.tar.gz "git+file://$checkout"; do
  python -m venv --clear environment
  environment/bin/pip install -q "$source"
  environment/bin/python main_job.py
  echo "ok: $source"
done
