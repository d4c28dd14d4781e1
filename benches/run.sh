#!/usr/bin/env bash
# Times accel-repo against its peers on real packages. `benches/run.sh --help` lists the rows.
# PROFILE=bootstrap measures the binary that Bazel builds from source, in place of a release's.
set -euo pipefail
cd "$(dirname "$0")/.."

# shellcheck source=tests/setup/install.sh
source tests/setup/install.sh

if [[ -z ${ACCEL_REPO_TOOL:-} && -n ${PROFILE:-} ]]; then
  cargo build --profile "$PROFILE" --locked --target-dir target
  export ACCEL_REPO_TOOL=$PWD/target/$PROFILE/accel-repo
elif [[ -z ${ACCEL_REPO_TOOL:-} ]]; then
  tools/release.sh --binary-only --out target/dist/release
  ACCEL_REPO_TOOL=$PWD/target/dist/release/accel-repo-linux-$(uname -m)
  export ACCEL_REPO_TOOL
fi
need_debian pigz
# Debian's xz decodes more slowly than the liblzma in the tool, so it would be no limit.
once micromamba create -q -y -r "$CACHE/mamba" -p "$CACHE/xz" -c conda-forge 'xz>=5.8'
PYTHONPATH=tests PYTHONDONTWRITEBYTECODE=1 exec "$CACHE/venv/bin/python" -m benches.main "$@"
