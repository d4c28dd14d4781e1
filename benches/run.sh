#!/usr/bin/env bash
# Times accel-repo against its peers on real packages. `benches/run.sh --help` lists the rows.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=tests/setup/install.sh
source tests/setup/install.sh

if [[ -z ${ACCEL_REPO_TOOL:-} ]]; then
  cargo build --release --locked --target-dir target
  export ACCEL_REPO_TOOL=$PWD/target/release/accel-repo
fi
PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1 exec "$CACHE/venv/bin/python" -m benches.main "$@"
