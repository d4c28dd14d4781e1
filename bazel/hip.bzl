"""Rules that compile HIP with a hub's pinned compiler."""

load("//bazel/private:hip_rules.bzl", _hip_code_object = "hip_code_object", _hip_library = "hip_library")

hip_code_object = _hip_code_object
hip_library = _hip_library
