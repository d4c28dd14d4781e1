"""Module extensions."""

load("//bazel/private:packages_extension.bzl", _neuron_packages = "neuron_packages", _rocm_packages = "rocm_packages")
load("//bazel/private:tool_extension.bzl", _accel_tool = "accel_tool")

accel_tool = _accel_tool
neuron_packages = _neuron_packages
rocm_packages = _rocm_packages
