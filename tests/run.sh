#!/usr/bin/env bash
# Runs the linters and every test, after installing what they need in a cache outside the checkout.
# With arguments it runs only pytest, on a debug build: `tests/run.sh tests/elf -k rpath`.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=tests/setup/install.sh
source tests/setup/install.sh

export CARGO_TARGET_DIR=$CACHE/target
export ACCEL_REPO_TOOL=$CARGO_TARGET_DIR/debug/accel-repo
bin=$CACHE/venv/bin tools=$CACHE/tools/bin

step() { printf '\n== %s (%d s)\n' "$1" "$SECONDS"; }
tracked() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

if [ $# -gt 0 ]; then
  cargo build --locked
  exec "$bin/pytest" "$@"
fi

# These mostly wait for the network, so they run while Rust compiles.
{
  need_bazel 7.7.1
  need_bazel 8.7.0
  need_bazel 9.0.0
  need_mirror bookworm hipcc
  need_mirror trixie
} >"$CACHE/inputs.log" 2>&1 &
inputs=$!
trap wait EXIT

step "Linters"
cargo fmt --check
cargo fmt --check --manifest-path fuzz/Cargo.toml
tracked '*.bzl' '*.bazel' | xargs -0 "$tools/buildifier" -mode=check -lint=warn
tracked '*.sh' .ci/run | xargs -0 "$tools/shellcheck" -x
tracked '*.c' 'native/*.h' ':!examples' | xargs -0 "$bin/clang-format" --dry-run --Werror
gcc -Wall -Werror -fsyntax-only -DCOUNT=1 -DHAS_VARIABLES=1 src/hip/register.c
"$bin/ruff" check --no-cache
"$bin/ruff" format --no-cache --check
tracked '*.py' ':!tests' | xargs -0 "$bin/mypy" --strict --cache-dir "$CACHE/mypy" tests/setup/*.py
cargo clippy --quiet --locked --all-targets -- -D warnings
cargo clippy --quiet --locked --no-default-features -- -D warnings
cp Cargo.lock fuzz/
cargo clippy --quiet --manifest-path fuzz/Cargo.toml --no-default-features -- -D warnings

step "Rust tests"
cargo test --quiet --locked --lib -- --include-ignored
cargo build --quiet --locked

step "Command-line and Bazel tests"
wait "$inputs" || { cat "$CACHE/inputs.log" && exit 1; }
"$bin/pytest" -q -n 2 --dist loadgroup tests
