#!/usr/bin/env bash
# Finds the packages of Debian's ROCm 7 that JAX's real wheels need, and imports their native modules.
# It needs no GPU, downloads about 2 GB, and works on a copy in the cache. BAZEL picks your own Bazel.
set -euo pipefail
example=$(cd "$(dirname "$0")/.." && pwd)
root=$(cd "$example/../.." && pwd)
# shellcheck source=tests/setup/install.sh
source "$root/tests/setup/install.sh" minimal

need_debian debian-archive-keyring
need_jax_wheels
# The local mirror holds only what it is told to. With a whole mirror, `add --for` needs no such list.
mirror=$CACHE/debian/sid
stage() { python3 "$SETUP/stage_debs.py" "$@"; }
stage --contents experimental "$mirror" >/dev/null
stage experimental "$mirror" libhipblas3 libhipfft0 libhiprand1 libhipsolver1 libhipsparse4 libhipsparselt0 \
  libmiopen1 librccl1 librocm-core1 librocm-smi64-1 librocprofiler-register-0 >/dev/null
bazel=${BAZEL:-$(need_bazel 7.7.1)}
[[ $bazel != */* ]] || bazel=$(realpath -s "$bazel")

work=$CACHE/examples/jax-with-runtime
rm -rf "$work" && mkdir -p "$work"/{dist,with_runtime} && cd "$work"
touch BUILD.bazel
cp "$CACHE"/wheels/jax_rocm7_{plugin,pjrt}-0.9.1-*.whl dist/
cp "$example"/with_runtime/{BUILD.bazel,import_test.py} with_runtime/
sed "s|\"\.\./\.\.\"|\"$root\"|" "$example/MODULE.bazel" >MODULE.bazel
sed "s|/MIRROR|$mirror|" "$example/with_runtime/accel.toml" >with_runtime/accel.toml

unset HERMETIC_PYTHON_VERSION
trap '"$bazel" shutdown' EXIT
"$bazel" run @rocm//:add -- --for dist/*.whl
"$bazel" test --test_output=errors --run_under=@rocm//:run //with_runtime:import_test
