"""Build rules. See docs/rules.md."""

load("//bazel/private:patchelf.bzl", _patchelf = "patchelf")

patchelf = _patchelf
