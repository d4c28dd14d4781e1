name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  binary:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - name: Install Rust
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
          rustup toolchain install --profile minimal "$version"
          rustup default "$version"
      - name: Install musl
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install --yes musl-tools
          rustup target add "$(uname -m)-unknown-linux-musl"
      - run: tools/release.sh --binary-only
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/accel-repo-*
          if-no-files-found: error

  publish:
    needs: binary
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          path: ${{ runner.temp }}/binaries
          merge-multiple: true
      - name: Build the archive
        run: |
          flags=(--base-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME")
          for file in "$RUNNER_TEMP"/binaries/accel-repo-*; do
            flags+=(--binary "${file##*/accel-repo-}=$file")
          done
          {
            echo '```starlark'
            tools/release.sh "${flags[@]}" --out "$RUNNER_TEMP/dist"
            echo '```'
          } > "$RUNNER_TEMP/notes.md"
          if [[ ! -f $RUNNER_TEMP/dist/rules_accel-${GITHUB_REF_NAME#v}.tar.gz ]]; then
            echo "The tag $GITHUB_REF_NAME is not the version in Cargo.toml" >&2
            exit 1
          fi
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --notes-file "$RUNNER_TEMP/notes.md" "$RUNNER_TEMP"/dist/*
