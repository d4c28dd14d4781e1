#!/usr/bin/env bash
# Usage: fuzz/run.sh [SECONDS [TARGET...]]
# Fuzzes each target in turn, by default for ten minutes. Needs `cargo install cargo-fuzz`, gcc, Python and zstd.
# An input that fails is saved under fuzz/artifacts; turn it into a test beside the parser's others.
set -euo pipefail
cd "$(dirname "$0")"

seed_library() {
  echo 'int puts(const char *); double cos(double); int own(double x) { return puts("") + cos(x); }' |
    cc -xc - -shared -fPIC -s -nostartfiles -Wl,-z,noseparate-code,-z,norelro,-soname,libseed.so -lm "$@"
}

seed() {
  local to=corpus/$1
  mkdir -p "$to"
  case $1 in
    archive_paths)
      printf '\nd a\nf a/b\ns c a/b\nh d a/b\ns a/e ../c\ns f /a\nf f/g' >"$to/links"
      printf 'a\nf b\nh a/c b\ns a/d ../b\ns a/e .\nf a/e/F\nf a/f' >"$to/prefix"
      ;;
    elf_edit)
      seed_library -o "$to/gnu" -Wl,--hash-style=gnu,--build-id,-rpath,/old
      seed_library -o "$to/both" -Wl,--hash-style=both,--build-id=none,--default-symver
      ;;
    gpu_prune)
      PYTHONPATH=../tests python3 -B - "$to" <<'END'
import pathlib, sys
from support.fatbins import bundle, code, library

flags = ("-s", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro")
small = code("gfx90a:xnack+", "gfx9-4-generic", "gfx1030", "amdgcnspirv", size=40)
large = bundle(code("gfx803", size=9000), align=8)
for name, first, more in [
    ("plain", bundle(small, align=8), ()),
    ("zstd", bundle(small, 3, align=8), ("-Wl,-z,pack-relative-relocs",)),
    ("zlib", bundle(small, 2, "zlib", align=8), ()),
]:
    content = library("libseed.so", [first, large], flags=flags + more, exported=not more, align=8)
    pathlib.Path(sys.argv[1], name).write_bytes(content)
END
      ;;
    relations)
      printf 'aa:any (>= 1:2.0~rc1-3) [amd64 arm64] | b+c(<<2), dd [!arm64] <!nocheck>' >"$to/list"
      printf '1.0 0:1.00-0 1.0~a 1.0+b1-2 2:1' >"$to/versions"
      ;;
    release_file)
      printf 'Suite: a\nValid-Until: Sat, 21 Nov 2026 09:15:44 +0100\nSHA256:\n %064d 12 ./main/Packages\n' 1 >"$to/release"
      ;;
    wheel_name)
      printf 'jax_rocm7_pjrt-1!0.9.1rc2.post1+rocm7.2-1a-cp313-cp313t-manylinux_2_28_x86_64.linux_x86_64.whl' >"$to/name"
      printf ' 3.13-ft manylinux2014_x86_64 rocm-jax-v0.9.1-rc3' >>"$to/name"
      ;;
  esac
}

seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]})) || read -ra targets <<<"$(cargo fuzz list | xargs)"
# Fuzz the versions of the dependencies that users get.
[[ Cargo.lock -nt ../Cargo.lock ]] || cp ../Cargo.lock .
for target in "${targets[@]}"; do
  seed "$target"
  # These parsers have no unsafe code for a sanitizer to watch, and without one stable Rust will do.
  cargo fuzz run --sanitizer none --codegen-units 16 "$target" -- \
    -max_total_time="$seconds" -timeout=20 -malloc_limit_mb=512 -fork=1 -ignore_crashes=1 || status=1
done
# The fuzzer carries on after a failure, so what it saved is the verdict.
if find artifacts -type f ! -name 'slow-unit-*' | grep .; then status=1; fi
exit "${status:-0}"
