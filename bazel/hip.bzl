"""Rules that compile HIP with a hub's pinned compiler."""

load("//bazel/private:hip_rules.bzl", _hip_code_object = "hip_code_object", _hip_library = "hip_library")
load("//bazel/private:hip_switch.bzl", _requires_hip = "requires_hip")
load("//bazel/private:hip_toolchain_info.bzl", _HipToolchainInfo = "HipToolchainInfo", _find_hip_toolchain = "find_hip_toolchain")

hip_code_object = _hip_code_object
hip_library = _hip_library
requires_hip = _requires_hip
HipToolchainInfo = _HipToolchainInfo
find_hip_toolchain = _find_hip_toolchain
