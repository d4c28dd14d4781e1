"""Repository rules, for `use_repo_rule`, your own extension, or WORKSPACE."""

load("//bazel/private:archive.bzl", _http_deb_archive = "http_deb_archive", _simple_repository = "simple_repository")
load("//bazel/private:rocm_wheels.bzl", _rocm_wheels_repository = "rocm_wheels_repository")

http_deb_archive = _http_deb_archive
rocm_wheels_repository = _rocm_wheels_repository
simple_repository = _simple_repository
