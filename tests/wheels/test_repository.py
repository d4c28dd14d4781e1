"""`rocm_wheels_repository` in real Bazel."""

import re
import textwrap

import pytest

from support.full_run import slow
from wheels.builders import pair, plugin, wheelhouse, write_all

FILES = ("@rocm_wheels//:plugin.whl", "@rocm_wheels//:pjrt.whl")


def declare(bazel, github, extra="", version="0.9.1"):
    bazel.module(f"""
rocm_wheels_repository = use_repo_rule("@rules_accel//bazel:repositories.bzl", "rocm_wheels_repository")
rocm_wheels_repository(
    name = "rocm_wheels",
    jaxlib_version = "{version}",
    python_version = "3.12",
    github_api_url = "{github.api_url}",
{extra}
)
""")


def fetch(bazel, expected, *flags, **env):
    """Checks that the repository holds exactly the two `expected` wheels, and returns Bazel's messages."""
    messages = bazel("build", *FILES, *flags, env=env).stderr
    (repository,) = bazel.output_base.glob("external/*[~+]rocm_wheels")
    assert [(repository / name).read_bytes() for name in ("plugin.whl", "pjrt.whl")] == list(expected.values())
    return messages


def printed_pins(messages):
    return textwrap.dedent(re.search(r"^    pins = \{.*?^    \},", messages, re.MULTILINE | re.DOTALL)[0])


def test_follows_dist_as_wheels_come_change_and_go(bazel, github):
    released, built, rebuilt = pair("0.9.1"), pair("0.9.1+selfbuilt"), pair("0.9.1+z")
    dist = bazel.workspace / "dist"
    github.release("rocm-jax-v0.9.1", released)
    declare(bazel, github)
    messages = fetch(bazel, released)
    assert f"took {' and '.join(released)} from release `rocm-jax-v0.9.1` of ROCm/rocm-jax" in messages
    assert ": WARNING" not in messages and len(github.api_calls) == 1

    write_all(dist, built)
    assert f"from {dist}" in fetch(bazel, built)
    write_all(dist, rebuilt)
    fetch(bazel, rebuilt)
    replaced = dict.fromkeys(rebuilt, b"other bytes")
    write_all(dist, replaced)
    assert "took" in fetch(bazel, replaced)
    assert len(github.api_calls) == 1

    for name in [*built, next(iter(rebuilt))]:
        (dist / name).unlink()
    assert f"WARNING: ignoring {dist}/{list(rebuilt)[1]}" in fetch(bazel, released)
    assert sorted(github.downloads) == sorted(released), "the digest lets Bazel use its cache"


@pytest.mark.bazel(7)
def test_private_assets_and_the_environment(bazel, github):
    github.private = True
    github.tokens.add("new-token")
    github.release("rocm-jax-v0.9.1", pair("0.9.1") | plugin("0.9.1", "cp313t"))
    declare(bazel, github)
    fetch(bazel, pair("0.9.1"), GITHUB_TOKEN="good-token", HERMETIC_PYTHON_VERSION="")
    github.requests.clear()
    fetch(bazel, pair("0.9.1"), GITHUB_TOKEN="new-token", HERMETIC_PYTHON_VERSION="")
    assert github.requests == []

    flags = ["--repo_env=GITHUB_TOKEN=new-token", "--repo_env=HERMETIC_PYTHON_VERSION=3.13-ft"]
    fetch(bazel, pair("0.9.1", "cp313t"), *flags)
    assert not any("authorization" in headers for _, headers in github.storage.requests)
    assert sum(headers["user-agent"].startswith("Bazel") for _, headers in github.storage.requests) == 3
    (marker,) = bazel.output_base.glob("external/*[~+]rocm_wheels.marker")
    assert not any("-token" in path.read_text() for path in [marker, *bazel.workspace.glob("MODULE.bazel.lock")])


@pytest.mark.bazel(7)
def test_without_a_digest_it_prints_pins_that_need_no_api(bazel, github):
    files = pair("0.10.0")
    github.release("rocm-jax-v0.10.1-rc", wheelhouse("wheelhouse_theRock7.14", pair("0.10.1", "cp311")))
    github.release("rocm-jax-v0.10.0", wheelhouse("wheelhouse_theRock7.14", files), digests=False)
    declare(bazel, github, version="0.10.1")
    messages = fetch(bazel, files)
    assert messages.count("falling back to `rocm-jax-v0.10.0`") == 1
    assert len(github.api_calls) == 2, "later rounds reuse the API's answers"

    github.requests.clear()
    declare(bazel, github, printed_pins(messages), version="0.10.0")
    empty = f"{bazel.repository_cache}-empty"
    messages = fetch(bazel, files, f"--repository_cache={empty}", XDG_CACHE_HOME=f"{empty}-home")
    assert "from `pins`" in messages and ": WARNING" not in messages
    assert len(github.requests) == 1 and github.api_calls == []
    error = bazel.fails("build", *FILES, env={"HERMETIC_PYTHON_VERSION": "3.13"})
    assert "not for Python 3.13" in error and "add the wheels to `pins`" in error


@slow
def test_pins_of_private_assets_fall_through_to_the_api(bazel7, github):
    files = pair("0.9.1+rocm7.2.0")
    github.private = True
    github.release("rocm-jax-v0.9.1", files, digests=False)
    declare(bazel7, github)
    declare(bazel7, github, printed_pins(fetch(bazel7, files, GITHUB_TOKEN="good-token")))
    github.requests.clear()
    served_by_the_api = github.releases[0]["assets"][0]["url"].removeprefix(github.url)
    github.routes[served_by_the_api] = (200, {}, next(iter(files.values())))
    empty = f"{bazel7.repository_cache}-empty"
    fetch(bazel7, files, f"--repository_cache={empty}", GITHUB_TOKEN="good-token", XDG_CACHE_HOME=f"{empty}-home")
    assert {path.rpartition("/")[0] for path in github.api_calls} == {f"{github.releases_path}/assets"}


def test_bazel_hashes_a_download_that_has_no_digest(bazel7, github, tmp_path):
    files = pair("0.9.1")
    write_all(tmp_path, files)
    github.release("rocm-jax-v0.9.1", files)
    expected = []
    for asset in github.releases[0]["assets"]:
        expected.append(asset.pop("digest").removeprefix("sha256:"))
        asset["browser_download_url"] = (tmp_path / asset["name"]).as_uri()  # Bazel wants a hash for plain HTTP.
    declare(bazel7, github)
    assert re.findall(r'"(\w{64})"', printed_pins(fetch(bazel7, files))) == sorted(expected)


def test_a_download_that_differs_from_its_digest_fails(bazel7, github):
    github.release("rocm-jax-v0.9.1", pair("0.9.1"))
    github.storage.routes["/0"] = (200, {}, b"swapped")
    declare(bazel7, github)
    assert "Checksum was" in bazel7.fails("build", *FILES)


def test_wrong_attributes_are_named(bazel7, github):
    for attribute, expected in [
        ('rocm_version = "latest",', "`rocm_version` is wrong"),
        ('pins = {"abc": ["file:///a.whl"]},', "`abc` in `pins` is not a SHA-256"),
    ]:
        declare(bazel7, github, attribute)
        assert expected in bazel7.fails("build", *FILES)
    assert github.requests == []


def test_another_py_import_can_be_chosen(bazel7, github):
    write_all(bazel7.workspace / "dist", pair("0.9.1"))
    macro = "def py_import(name, wheel, deps = []):\n  native.filegroup(name = name, srcs = [wheel])\n"
    bazel7.write("theirs.bzl", macro)
    declare(bazel7, github, 'py_import_bzl = "//:theirs.bzl",')
    assert [file.name for file in bazel7.files("@rocm_wheels//:rocm_plugin_py_import")] == ["plugin.whl"]
