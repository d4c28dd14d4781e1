"""Where the checkout, the cache and the real inputs are."""

import functools
import os
import subprocess
import sys
from pathlib import Path

from support.needs import lacking

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(
    os.environ.get("RULES_ACCEL_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rules_accel"
)
DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
HIP_PACKAGES = ("libamdhip64-5", "libhiprtc-builtins5", "libamdhip64-dev")


def setup_script(name, *args):
    argv = [sys.executable, ROOT / "tests/setup" / name, *args]
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def debian_suites(suite):
    return [suite, "sid"] if suite == "experimental" else [suite]


def debian_sources(suite, url=None):
    """The `[[source]]` tables of a manifest that locks what `debian(suite, …)` stages."""
    url = url or debian(suite)[0].as_uri()
    # A staged index is never refreshed, so it outlives its Valid-Until.
    return "".join(
        f'\n[[source]]\nurls = ["{url}"]\nsuite = "{name}"\nkeyring = "{DEBIAN_KEYRING}"\ncheck_valid_until = false\n'
        + ("priority = 600\n" if name == "experimental" else "")
        for name in debian_suites(suite)
    )


@functools.cache
def debian(suite, *packages, deps=True):
    """A signed partial mirror of real Debian, and the paths of the packages in it.

    `experimental` lies over `sid`, and the two share one mirror.
    """
    mirror = CACHE / "debian" / debian_suites(suite)[-1]
    flags = [] if deps else ["--no-deps"]
    return mirror, [Path(line) for line in setup_script("stage_debs.py", *flags, suite, mirror, *packages) if line]


def program(name):
    """A program that tests/run.sh installs from conda-forge."""
    return CACHE / "tools/bin" / name


def jax_wheel(kind):
    """The real JAX 0.9.1 wheel of that kind, `plugin` or `pjrt`, which tests/run.sh downloads."""
    return next((CACHE / "wheels").glob(f"jax_rocm7_{kind}-0.9.1-*.whl"))


def real_wheel(name, versions):
    """A wheel from the package index, for Python 3.11."""
    folder, pattern = CACHE / "wheels", f"{name.replace('-', '_')}-*.whl"
    if not any(folder.glob(pattern)):
        pip = [sys.executable, "-m", "pip", "-q", "download", "--no-deps", "--only-binary", ":all:"]
        subprocess.run([*pip, "--python-version", "3.11", "-d", folder, name + versions], check=True)
    return next(folder.glob(pattern))


def nvrtc_wheel():
    """NVIDIA's real NVRTC wheel, which compiles kernels with no GPU."""
    return real_wheel("nvidia-cuda-nvrtc", ">=13,<14")


def shared(path):
    """Third parties' locks and indexes, which the project may not redistribute."""
    found = Path(os.environ.get("RULES_ACCEL_SHARED") or ROOT.parent / "shared") / path
    if not found.exists():
        lacking("data", f"needs {path} under RULES_ACCEL_SHARED")
    return found
