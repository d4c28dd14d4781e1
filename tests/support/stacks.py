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
# What XLA needs of Debian's ROCm 7, which has no roctracer and no rocprofiler-sdk.
XLA = [
    *["libamdhip64-dev", "libhipblas-dev", "libhipblaslt-dev", "libhipcub-dev", "libhipfft-dev", "libhiprand-dev"],
    *["libhipsolver-dev", "libhipsparse-dev", "libmiopen-dev", "librccl-dev", "librocblas-dev", "librocfft-dev"],
    *["librocm-core-dev", "librocm-smi-dev", "librocprim-dev", "librocrand-dev", "librocsolver-dev", "rocminfo"],
]
