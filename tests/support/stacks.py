"""Debian's whole ROCm stacks, and what the product knows of ROCm."""

import tomllib

from support.inputs import ROOT

ROCM = tomllib.loads((ROOT / "src/sdk/rocm.toml").read_text())
CALLS = ROCM["device"]["call"]
WRAPPED = ["libhipfft0", "libhiprand1", "librccl1"]
STACKS = {
    "trixie": ["libamdhip64-5", "libhiprtc-builtins5", "libhipblas0", "libhipsolver0", "libhipsparse0", *WRAPPED],
    "experimental": [
        *["libamdhip64-7", "libhiprtc7", "libhipblas3", "libhipblaslt1", "libhipsolver1", "libhipsparse4", *WRAPPED],
        *["libhipsparselt0", "libmiopen1", "librocrand-dev", "libstdc++-15-dev"],
    ],
}
