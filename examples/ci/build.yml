name: Build

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/cache@v4
        with:
          path: ~/.cache/bazel-downloads/content_addressable
          key: bazel-downloads-${{ hashFiles('accel.lock.json', 'MODULE.bazel') }}
          restore-keys: bazel-downloads-
      - name: Fetch, failing on a stale lock
        run: |
          printf '\ncommon --repository_cache=%s\n' ~/.cache/bazel-downloads >> .bazelrc
          bazel fetch //...
      - name: Test with no downloads
        run: bazel test --nofetch //...
