# shellcheck shell=bash
# Sourced by the scripts that need tools. Everything but Debian's packages goes under $CACHE, and
# nothing is installed twice. With the argument `minimal` it only defines the functions.

CACHE=${RULES_ACCEL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/rules_accel}
SETUP=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
export CACHE RULES_ACCEL_CACHE=$CACHE PYTHONDONTWRITEBYTECODE=1
mkdir -p "$CACHE"

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the Debian packages that are missing.
need_debian() {
  local name missing=()
  for name in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null)" = installed ] || missing+=("$name")
  done
  [ ${#missing[@]} = 0 ] && return
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# Runs a command unless it has already succeeded with the same arguments.
once() {
  local stamp
  stamp=$CACHE/stamps/$(printf '%s\n' "$@" | sha256sum | cut -c1-32)
  [ -e "$stamp" ] && return
  "$@"
  mkdir -p "$CACHE/stamps" && touch "$stamp"
}

# Prints the path of a launcher for that version of Bazel.
need_bazel() {
  python3 "$SETUP/bazel_rig.py" "$1" "$CACHE/bazel"
}

# Stages real Debian packages, with their dependencies, in the signed mirror $CACHE/debian/SUITE.
need_mirror() {
  python3 "$SETUP/stage_debs.py" "$1" "$CACHE/debian/$1" "${@:2}" >/dev/null
}

# Downloads JAX's real ROCm wheels to $CACHE/wheels, with the pip of $CACHE/venv.
need_jax_wheels() {
  python3 -c 'import ensurepip' 2>/dev/null || need_debian python3-venv
  once python3 -m venv "$CACHE/venv"
  once "$CACHE/venv/bin/pip" -q download --no-deps --only-binary :all: --python-version 3.11 -d "$CACHE/wheels" \
    jax-rocm7-plugin==0.9.1 jax-rocm7-pjrt==0.9.1
}

need_test_tools() {
  need_debian binutils-aarch64-linux-gnu bubblewrap bzip2 clang clangd-16 debian-archive-keyring dpkg-dev elfutils g++ gcc-aarch64-linux-gnu \
    gpg gpg-agent gpgv libarchive-tools libc6-dev-arm64-cross lld llvm mold openssl python3 qemu-user strace time umoci unzip xz-utils zstd
  once micromamba create -q -y -r "$CACHE/mamba" -p "$CACHE/tools" -c conda-forge \
    actionlint buildifier patchelf=0.19 shellcheck
  once micromamba create -q -y -r "$CACHE/mamba" -p "$CACHE/cmake" -c conda-forge cmake make pkg-config
  need_jax_wheels
  once "$CACHE/venv/bin/pip" -q install clang-format==21.1.8 cyclonedx-python-lib jsonschema mypy==2.5.0 pytest pytest-xdist ruff==0.17.8
}

[ "${1:-}" = minimal ] || need_test_tools
