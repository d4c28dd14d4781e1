#!/usr/bin/env bash
# Builds what a release publishes. CONTRIBUTING.md describes the steps.
set -euo pipefail

usage() {
  cat <<'END'
Usage: tools/release.sh --base-url URL [--binary PLATFORM=FILE]... [--out DIR]
       tools/release.sh --binary-only [--out DIR]

Writes accel-repo-PLATFORM, rules_accel-VERSION.tar.gz and SHA256SUMS into DIR, and prints the
MODULE.bazel lines that install the archive.

  --base-url URL          Where the files of DIR will be served
  --binary PLATFORM=FILE  Take a ready binary; with none, the host's is built. PLATFORM is
                          linux-x86_64, linux-aarch64, macos-x86_64 or macos-aarch64
  --binary-only           Build the host's binary and stop
  --out DIR               The default is dist/ in the checkout
END
}

fail() {
  echo "error: $1" >&2
  exit "${2:-1}"
}

host_platform() {
  echo "$(uname -s)-$(uname -m)" | sed 's/^Linux/linux/; s/^Darwin/macos/; s/arm64$/aarch64/'
}

# Prints the path of a binary that needs nothing from the host but its kernel (on macOS, its system).
build_binary() {
  local target musl separator=$'\x1f' target_dir=${CARGO_TARGET_DIR:-$root/target}
  local flags="--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=/cargo"
  flags+="$separator--remap-path-prefix=$target_dir=/build"
  cd "$root"
  target=$(rustc --print host-tuple)
  if [[ $target == *-linux-* ]]; then
    musl=${target%-*}-musl
    if [[ -d $(rustc --print sysroot)/lib/rustlib/$musl ]]; then
      target=$musl
    else
      echo "note: Rust's $musl target is not installed, so glibc is linked statically" >&2
    fi
    flags+="$separator-Ctarget-feature=+crt-static"
    # A panic aborts, and the binary is stripped, so nothing would read these tables.
    flags+="$separator-Cforce-unwind-tables=no"
  fi
  CARGO_ENCODED_RUSTFLAGS=$flags cargo build --release --locked --target "$target" --target-dir "$target_dir" >&2 ||
    fail "Cargo could not build accel-repo"
  echo "$target_dir/$target/release/accel-repo"
}

sha256() {
  openssl dgst -sha256 -r "$1" | cut -d' ' -f1
}

# The table of bazel/private/prebuilt.bzl, for the binaries in the current folder.
prebuilt_table() {
  local file
  echo "PREBUILT = {"
  for file in accel-repo-*; do
    printf '    "%s": {\n        "sha256": "%s",\n        "urls": ["%s"],\n    },\n' \
      "${file#accel-repo-}" "$(sha256 "$file")" "$base_url/$file"
  done
  echo "}"
}

# The same sources and binaries give the same bytes, whatever their times, owners and modes.
write_archive() {
  local tree=$work/$name table=bazel/private/prebuilt.bzl tar
  tar=$(command -v gtar || command -v tar)
  [[ $("$tar" --version) == *GNU* ]] || fail "the archive needs GNU tar; install it as gtar"
  mkdir "$tree"
  cp -R "$root"/{BUILD.bazel,MODULE.bazel,Cargo.lock,Cargo.toml,LICENSE,README.md,bazel,docs,e2e,native,src} "$tree"
  grep -qx 'PREBUILT = {}' "$root/$table" || fail "$table has no empty table to fill in"
  {
    grep -vx 'PREBUILT = {}' "$root/$table"
    prebuilt_table
  } >"$tree/$table"
  "$tar" --create --directory "$work" --format=ustar --sort=name --mtime=2000-01-01T00:00:00Z \
    --owner=0 --group=0 --numeric-owner --mode='a-st,u=rwX,go=rX' --exclude='.*' --exclude-backups "$name" |
    gzip -9n >"$name.tar.gz"
}

print_module_lines() {
  cat <<END
bazel_dep(name = "rules_accel", version = "$version")
archive_override(
    module_name = "rules_accel",
    integrity = "sha256-$(openssl dgst -sha256 -binary "$name.tar.gz" | openssl base64)",
    strip_prefix = "$name",
    urls = ["$base_url/$name.tar.gz"],
)
END
}

root=$(cd "$(dirname "$0")/.." && pwd)
out=$root/dist base_url="" binary_only="" binaries=()
while (($#)); do
  case $1 in
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --base-url | --binary | --out) (($# > 1)) || fail "$1 needs a value" 2 ;;
  esac
  case $1 in
    --base-url) base_url=${2%/} && shift ;;
    --binary) binaries+=("$2") && shift ;;
    --out) out=$2 && shift ;;
    --binary-only) binary_only=1 ;;
    -h | --help) usage && exit ;;
    *) fail "unknown argument $1; see --help" 2 ;;
  esac
  shift
done
url_pattern='^(https?|file)://[^"\[:space:]]+$'
[[ $binary_only || $base_url =~ $url_pattern ]] ||
  fail "--base-url must be the https://, http:// or file:// URL at which the files will be served" 2

version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml")
grep -qx "    version = \"$version\"," "$root/MODULE.bazel" ||
  fail "Cargo.toml has version $version and MODULE.bazel has another"
name=rules_accel-$version
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"

if ((${#binaries[@]} == 0)); then
  built=$(build_binary)
  binaries=("$(host_platform)=$built")
fi
for binary in "${binaries[@]}"; do
  [[ $binary =~ ^((linux|macos)-(x86_64|aarch64))=(.+)$ ]] || fail "--binary $binary is not PLATFORM=FILE; see --help" 2
  platform=${BASH_REMATCH[1]} file=${BASH_REMATCH[4]}
  copy=$work/out/accel-repo-$platform
  [[ ! -e $copy ]] || fail "--binary names $platform twice" 2
  install -m 755 "$file" "$copy"
  [[ $platform != "$(host_platform)" || $("$copy" --version) == "accel-repo $version" ]] ||
    fail "$file is not accel-repo $version"
done

mkdir -p "$out"
[[ $binary_only ]] || (
  cd "$work/out"
  write_archive
  for file in *; do echo "$(sha256 "$file")  $file"; done >"$work/SHA256SUMS"
  mv "$work/SHA256SUMS" .
  print_module_lines
)
mv "$work"/out/* "$out"
