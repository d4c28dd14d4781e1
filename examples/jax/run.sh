#!/usr/bin/env bash
# Tests JAX's real 0.9.1 ROCm wheels twice: from a stand-in for GitHub on loopback, then from dist/.
# It needs no GPU, and works on a copy in the cache. BAZEL picks your own Bazel.
set -euo pipefail
example=$(cd "$(dirname "$0")" && pwd)
root=$(cd "$example/../.." && pwd)
# shellcheck source=tests/setup/install.sh
source "$root/tests/setup/install.sh" minimal

need_jax_wheels
wheels=("$CACHE"/wheels/jax_rocm7_{plugin,pjrt}-0.9.1-*.whl)
bazel=${BAZEL:-$(need_bazel 7.7.1)}
[[ $bazel != */* ]] || bazel=$(realpath -s "$bazel")

work=$CACHE/examples/jax
rm -rf "$work" && mkdir -p "$work" && cd "$work"
cp "$example"/{BUILD.bazel,plugin_test.py} .

exec 3< <(exec python3 "$root/tests/wheels/github_stand_in.py" rocm-jax-v0.9.1 "${wheels[@]}")
github=$!
trap 'kill "$github"; "$bazel" shutdown' EXIT
read -r api_url <&3
sed -e "s|\"\.\./\.\.\"|\"$root\"|" -e "/jaxlib_version/i\    github_api_url = \"$api_url\"," \
  "$example/MODULE.bazel" >MODULE.bazel

# The stand-in knows no tokens, and the wheels are for the Python in MODULE.bazel.
unset GITHUB_TOKEN HERMETIC_PYTHON_VERSION
"$bazel" test --test_output=errors //:plugin_test
mkdir dist && cp "${wheels[@]}" dist/
"$bazel" test --test_output=errors --nocache_test_results //:plugin_test
