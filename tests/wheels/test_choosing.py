"""Which release and which pair `accel-repo wheels` takes."""

import random

import pytest

from support.debs import sha256
from support.inputs import shared
from wheels.builders import LINUX, pair, pjrt, plugin, wheel, wheelhouse, write_all


def publish(github, *versions, **options):
    for version in versions:
        github.release(f"rocm-jax-v{version}", pair(version.split("-")[0], **options))


def test_the_exact_release_costs_one_request_and_no_download(wheels, github):
    files = pair("0.9.0+rocm7.2.0")
    github.release("rocm-jax-v0.9.0", files)
    publish(github, "0.9.1")
    assert wheels("0.9.0") == list(files)
    name = next(iter(files))
    url = f"{github.url}/ROCm/rocm-jax/releases/download/rocm-jax-v0.9.0/{name.replace('+', '%2B')}"
    assert wheels.json["plugin"] == {"filename": name, "url": url, "sha256": sha256(files[name])}
    assert (len(github.requests), github.downloads) == (1, [])
    assert "warning" not in wheels.stderr and "release `rocm-jax-v0.9.0` of ROCm/rocm-jax" in wheels.stderr


@pytest.mark.parametrize(
    "wanted, offered, taken",
    [
        ("0.8.3", "0.8.2-rc 0.8.2 0.8.2-alpha-sdk", "0.8.2"),
        ("0.8.3", "0.8.2-rc2 0.8.2-rc10 0.8.2-rc", "0.8.2-rc10"),
        ("0.8.2", "0.8.2-alpha-sdk 0.8.0", "0.8.2-alpha-sdk"),
        ("0.9.0", "0.9.1 0.9.0-rc3 0.9.0-rc2", "0.9.0-rc3"),
        ("0.9.2", "0.10.0 0.9.1 0.9.3-rc", "0.9.3-rc"),
        ("0.9.1.dev20260101", "0.9.2 0.9.1 0.9.1-rc", "0.9.1"),
        ("0.1.0", "0.9.1 0.11.2 0.10.0", "0.11.2"),
    ],
)
def test_fallback_takes_the_nearest_release_and_warns(wheels, github, wanted, offered, taken):
    publish(github, *offered.split())
    assert wheels.tag(wanted) == taken
    assert f"warning: release `rocm-jax-v{wanted}` does not exist; falling back to `rocm-jax-v{taken}`" in wheels.stderr


def test_releases_without_a_pair_lead_on_within_and_across_steps(wheels, github):
    order = ["0.9.0", "0.9.0-rc3", "0.9.0-rc2", "0.9.2", "0.9.1", "0.10.0", "0.8.2"]
    for first_usable, expected in enumerate(order):
        github.releases.clear()
        publish(github, *order[:first_usable], abi="cp311")
        publish(github, *order[first_usable:])
        random.Random(first_usable).shuffle(github.releases)
        assert wheels.tag("0.9.0") == expected
    assert "`rocm-jax-v0.9.0` has no usable pair" in wheels.stderr


def test_fallback_stops_where_it_is_told(wheels, github):
    publish(github, "0.9.0-rc3", "0.10.0")
    assert wheels.tag("0.9.0", fallback="minor") == "0.9.0-rc3"
    assert "has no release `rocm-jax-v0.9.0`" in wheels.fails("0.9.0", fallback="none")
    assert "widen `fallback`" in wheels.fails("0.8.0", fallback="minor")


def test_a_tag_is_final(wheels, github):
    publish(github, "0.9.1", "0.8.2")
    github.release("team/nightly#1", pair("0.9.2.dev1"))
    github.release("empty", {})
    assert wheels.tag("0.9.1", tag="rocm-jax-v0.8.2") == "0.8.2"
    assert wheels("0.9.1", tag="team/nightly#1") == list(pair("0.9.2.dev1"))
    assert "did you mean `rocm-jax-v0.8.2`" in wheels.fails("0.9.1", tag="rocm-jax-v0.8.3")
    assert "release `empty` of ROCm/rocm-jax: no wheels" in wheels.fails("0.9.1", tag="empty")


def test_a_number_in_another_kind_of_tag_is_not_a_version_of_jax(wheels, github):
    publish(github, "0.9.1")
    github.release("rocm-7.2.0", pair("0.5.0"))
    assert wheels.tag("0.12.0") == "0.9.1"


@pytest.mark.parametrize("wanted, offered", [("7.1.1", "7.1.10"), ("7.1", "7.14"), ("6", "7.0.0")])
def test_rocm_versions_do_not_match_as_text(wheels, github, wanted, offered):
    github.release("rocm-jax-v0.9.1", pair(f"0.9.1+rocm{offered}"))
    assert f"for ROCm {offered}, not {wanted}" in wheels.fails("0.9.1", rocm=wanted)


def test_takes_the_highest_rocm_that_has_a_pair(wheels, github):
    files = pair("0.9.1+rocm7.2.0") | pair("0.9.1+rocm7.10.0") | pair("0.9.1+rocm7.9.0") | pair("0.9.1", family="60")
    github.release("rocm-jax-v0.9.1", files | plugin("0.9.1+rocm7.11.0") | pjrt("0.9.1+rocm7.12.0"))
    assert wheels("0.9.1") == list(pair("0.9.1+rocm7.10.0"))
    assert wheels("0.9.1", rocm="7.2") == list(pair("0.9.1+rocm7.2.0"))
    assert wheels("0.9.1", rocm="6.0") == list(pair("0.9.1", family="60"))


def test_wheels_that_name_only_rocms_major_version_come_second_and_warn(wheels, github):
    github.release("rocm-jax-v0.9.1", pair("0.9.1.post1") | pair("0.9.1+rocm7.2.0"))
    assert wheels("0.9.1", rocm="7.2.0") == list(pair("0.9.1+rocm7.2.0"))
    assert wheels("0.9.1", rocm="7.1.1") == list(pair("0.9.1.post1"))
    assert "does not say whether it was built for ROCm 7.1.1" in wheels.stderr


@pytest.mark.parametrize("python, abi", [("3.13", "cp313"), ("3.13.4", "cp313"), ("3.13-ft", "cp313t")])
def test_python_versions(wheels, github, python, abi):
    github.release("rocm-jax-v0.9.1", plugin("0.9.1", "cp313t") | pair("0.9.1", "cp313") | plugin("0.9.1", "cp312"))
    assert wheels("0.9.1", python=python) == list(pair("0.9.1", abi))


def test_the_pair_shares_its_platform(wheels, github):
    arm, old = "manylinux_2_28_aarch64", "manylinux2014_x86_64"
    github.release("rocm-jax-v0.9.1", pair("0.9.1", platform=arm) | pair("0.9.1") | plugin("0.9.1", platform=old))
    assert wheels("0.9.1") == list(pair("0.9.1"))
    assert wheels("0.9.1", platform="linux_aarch64") == list(pair("0.9.1", platform=arm))
    assert "not for manylinux_2_17_x86_64" in wheels.fails("0.9.1", platform="manylinux_2_17_x86_64")


def test_the_error_says_why_each_wheel_was_passed_over(wheels, github):
    files = plugin("0.9.1", "cp311") | plugin("0.9.1.post1") | pjrt("0.9.1") | wheel("jaxlib-0.9.1-py3-none-any.whl")
    github.release("rocm-jax-v0.9.1", files | {"odd.whl": b"", "wheelhouse_theRock10.0.zip": b"", "notes.txt": b""})
    github.release("rocm-jax-v0.5.0", pjrt("0.5.0", family="60"))
    assert wheels.fails("0.9.2", rocm="7").splitlines()[:11] == [
        "error: no pair of plugin and pjrt wheels fits jaxlib 0.9.2, Python 3.12, ROCm 7 and linux_x86_64",
        "  release `rocm-jax-v0.9.2` of ROCm/rocm-jax: does not exist",
        "  release `rocm-jax-v0.9.1` of ROCm/rocm-jax:",
        f"    jax_rocm7_pjrt-0.9.1-py3-none-{LINUX}.whl: no usable plugin wheel has its version and ROCm version",
        f"    jax_rocm7_plugin-0.9.1-cp311-cp311-{LINUX}.whl: not for Python 3.12",
        f"    {next(iter(plugin('0.9.1.post1')))}: no usable pjrt wheel has its version and ROCm version",
        "    jaxlib-0.9.1-py3-none-any.whl: not a ROCm plugin or PJRT wheel",
        "    odd.whl: its name is not NAME-VERSION-PYTHON-ABI-PLATFORM.whl",
        "    wheelhouse_theRock10.0.zip: for ROCm 10.0, not 7",
        "  release `rocm-jax-v0.5.0` of ROCm/rocm-jax:",
        f"    jax_rocm60_pjrt-0.5.0-py3-none-{LINUX}.whl: for ROCm 6.0, not 7",
    ]


def test_looks_inside_a_wheelhouse(wheels, github):
    files = wheelhouse("wheelhouse_theRock7.14", pair("0.10.0"))
    github.release("rocm-jax-v0.10.0", files, digests=False)
    assert wheels("0.10.0", rocm="7.14") == list(pair("0.10.0"))
    assert wheels.json["pjrt"]["member"] == f"wheelhouse_theRock7.14/{next(iter(pjrt('0.10.0')))}"
    assert wheels.json["pjrt"]["sha256"] == sha256(files["wheelhouse_theRock7.14.zip"])
    assert github.downloads == list(files) and "warning" not in wheels.stderr


@pytest.mark.parametrize(
    "flags, taken, opened",
    [
        ({}, "0.10.0.post1", ["post1_theRock7.14"]),
        ({"rocm": "7.2"}, "0.10.0+rocm7.2.0", []),
        ({"rocm": "7.12"}, "0.10.0.post5", ["theRock7.12"]),
        ({"python": "3.11"}, "0.10.0", ["post1_theRock7.14", "theRock7.14"]),
    ],
)
def test_opens_only_the_zips_that_it_must(wheels, github, flags, taken, opened):
    files = pair("0.10.0+rocm7.2.0") | wheelhouse("wheelhouse_theRock7.12", pair("0.10.0.post5"))
    files |= wheelhouse("wheelhouse_theRock7.14", pair("0.10.0") | pair("0.10.0", "cp311"))
    files |= wheelhouse("wheelhouse_post1_theRock7.14", pair("0.10.0.post1"))
    github.release("rocm-jax-v0.10.0", files | {"logs.zip": b""})
    assert {name.split("-")[1] for name in wheels("0.10.0", **flags)} == {taken}
    assert github.downloads == [f"wheelhouse_{name}.zip" for name in opened]


def test_a_broken_zip_is_an_error_and_not_a_reason_to_fall_back(wheels, github):
    github.release("rocm-jax-v0.10.0", {"wheelhouse.zip": b"<html>"})
    publish(github, "0.9.1")
    assert "cannot look inside wheelhouse.zip" in wheels.fails("0.10.0")


def test_dist_comes_first_and_needs_no_network(wheels, github, tmp_path):
    files = pair("0.9.1.dev0+selfbuilt")
    write_all(tmp_path / "my dist%20", files | pair("0.10.0"))
    assert wheels("0.9.1", dist="my dist%20") == list(files)
    assert [wheels.json[role]["sha256"] for role in ("plugin", "pjrt")] == list(map(sha256, files.values()))
    assert github.requests == [] and "warning" not in wheels.stderr


def test_dist_of_another_version_warns_and_obeys_fallback(wheels, github, tmp_path):
    publish(github, "0.9.1")
    write_all(tmp_path / "dist", pair("0.8.2"))
    assert wheels("0.9.1", dist="dist") == list(pair("0.8.2"))
    assert "from dist is not version 0.9.1" in wheels.stderr
    assert wheels("0.9.1", dist="dist", fallback="minor") == list(pair("0.9.1"))


def test_cuda_wheels_in_dist_are_ignored(wheels, github, tmp_path):
    publish(github, "0.9.1")
    write_all(tmp_path / "dist", {name.replace("rocm7", "cuda12"): b"" for name in pair("0.9.1")})
    assert wheels.tag("0.9.1", dist="dist") == "0.9.1"
    assert "warning" not in wheels.stderr


@pytest.mark.parametrize("files, flags", [(plugin("0.9.1"), {}), (pair("0.9.0"), {"tag": "rocm-jax-v0.9.1"})])
def test_unusable_wheels_in_dist_are_named(wheels, github, tmp_path, files, flags):
    publish(github, "0.9.1")
    write_all(tmp_path / "dist", files)
    assert wheels.tag("0.9.1", dist="dist", **flags) == "0.9.1"
    assert all(f"warning: ignoring dist/{name}: " in wheels.stderr for name in files)
    error = wheels.fails("0.9.1", dist="dist", tag="rocm-jax-v0.9.2").partition("error:")[2]
    assert "has no release" in error and all(name in error for name in files)


def test_understands_every_published_plugin_name(wheels, github):
    names = shared("data/jax-rocm7-plugin-wheel-names.txt").read_text().split()
    github.release("all", dict.fromkeys(names, b""))
    reasons = dict(line.strip().split(": ") for line in wheels.fails("0.9.1", tag="all").splitlines() if ".whl" in line)
    assert set(reasons) == set(names)
    for name, reason in reasons.items():
        assert reason.startswith("no usable pjrt" if "-cp312-cp312-" in name else "not for Python 3.12")


@pytest.mark.parametrize("flag", ["jaxlib", "python", "rocm", "platform", "fallback"])
def test_a_malformed_flag_is_wrong_usage(wheels, flag):
    flags = {"jaxlib": "0.9.1"} | {flag: "latest"}
    assert f"--{flag}" in wheels.run(status=2, **flags).stderr
