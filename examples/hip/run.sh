#!/usr/bin/env bash
# Locks Debian's real HIP packages, compiles a kernel with them in Bazel, and launches it on the mock GPU.
# It needs no GPU and no ROCm, and works on a copy in the cache. BAZEL picks your own Bazel.
set -euo pipefail
example=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$example/../.." && pwd)
# shellcheck source=tests/setup/install.sh
source "$root/tests/setup/install.sh" minimal

need_debian debian-archive-keyring g++
need_mirror bookworm hipcc
bazel=${BAZEL:-$(need_bazel 7.7.1)}
[[ $bazel != */* ]] || bazel=$(realpath -s "$bazel")

work=$CACHE/examples/hip
rm -rf "$work" && mkdir -p "$work" && cd "$work"
cp "$example"/{BUILD.bazel,*.cc,*.h,*.hip} .
sed "s|\"\.\./\.\.\"|\"$root\"|" "$example/MODULE.bazel" >MODULE.bazel
sed "s|/MIRROR|$CACHE/debian/bookworm|" "$example/accel.toml" >accel.toml

trap '"$bazel" shutdown' EXIT
"$bazel" run @rocm//:lock
"$bazel" run --run_under=@rocm//:mock_gpu //:main
"$bazel" test --run_under=@rocm//:mock_gpu //:saxpy_test @rocm//:smoke_test --test_output=all
"$bazel" run //:compile_kernel
"$bazel" build //:layers
