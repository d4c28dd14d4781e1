#!/usr/bin/env bash
# Usage: fuzz/run.sh [SECONDS [TARGET...]]
# Fuzzes each target in turn, by default for ten minutes. Needs `cargo install cargo-fuzz`, gcc, gpg, Python, xz and zstd.
# An input that fails is saved under fuzz/artifacts; turn it into a test beside the parser's others.
set -euo pipefail
cd "$(dirname "$0")"

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || read -ra targets <<<"$(cargo fuzz list | xargs)"
# Fuzz the versions of the dependencies that users get.
[[ Cargo.lock -nt ../Cargo.lock ]] || cp ../Cargo.lock .
for target in "${targets[@]}"; do
  PYTHONPATH=../tests python3 -B seeds.py "$target" "corpus/$target"
  # These parsers have no unsafe code for a sanitizer to watch, and without one stable Rust will do.
  cargo fuzz run --sanitizer none --codegen-units 16 "$target" -- \
    -max_total_time="$seconds" -timeout=20 -malloc_limit_mb=512 -fork=1 -ignore_crashes=1 || status=1
done
# The fuzzer carries on after a failure, so what it saved is the verdict.
if find artifacts -type f ! -name 'slow-unit-*' | grep .; then status=1; fi
exit "${status:-0}"
