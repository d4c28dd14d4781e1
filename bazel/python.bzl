"""Rules for Python wheels and programs."""

load("//bazel/private:py_binary_with_script.bzl", _py_binary_with_script = "py_binary_with_script")
load("//bazel/private:py_import.bzl", _py_import = "py_import")

py_binary_with_script = _py_binary_with_script
py_import = _py_import
