"""Build rules."""

load("//bazel/private:bundle.bzl", _runtime_bundle = "runtime_bundle", _runtime_bundle_test = "runtime_bundle_test")
load("//bazel/private:patchelf.bzl", _patchelf = "patchelf")
load("//bazel/private:runtime_info.bzl", _RuntimeInfo = "RuntimeInfo")
load("//bazel/private:runtime_tar.bzl", _runtime_tar = "runtime_tar")

RuntimeInfo = _RuntimeInfo
patchelf = _patchelf
runtime_bundle = _runtime_bundle
runtime_bundle_test = _runtime_bundle_test
runtime_tar = _runtime_tar
