name: Full tests and fuzzers

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # What CI samples or skips: real ROCm stacks, every Bazel version, and the installs that compile.
  full:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    container:
      image: rust:1.95-bookworm
      options: --init
    env:
      RULES_ACCEL_FULL: "1"
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: rustup component add clippy rustfmt
      - run: tests/run.sh

  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    container:
      image: rust:1.95-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v5
      - run: apt-get -qq update && apt-get -qq install zstd
      - run: cargo install --locked cargo-fuzz
      - run: fuzz/run.sh
      - name: Keep the inputs that failed
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: fuzz-artifacts
          path: fuzz/artifacts
