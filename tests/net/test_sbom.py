"""`sbom` against CycloneDX's own schema, and `completions` in a real shell."""

import json
import subprocess

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

from support.debs import sha256
from support.docs import snippet
from support.locks import pin, write_lock
from support.tool import TOOL

WHEEL = "jax_rocm7_pjrt-0.9.1+rocm7-py3-none-any.whl"


def sbom(tool):
    text = tool("sbom").stdout
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    assert tool("sbom").stdout == text
    return json.loads(text)


def test_describes_packages_wheels_and_their_graph(tool):
    amd = "https://repo.radeon.com/rocm/apt/7.2/pool/main/r/rocblas/rocblas_5_amd64.deb"
    ubuntu = "https://snapshot.ubuntu.com/ubuntu/1/pool/universe/r/rocm/libstdc%2B%2B6_1_{}.deb"
    wheel = pin("jax-rocm7-pjrt", b"w", "https://example.test/w.whl", version="0.9.1+rocm7", filename=WHEEL)
    del wheel["arch"]
    write_lock(
        tool.folder,
        pin("rocblas", b"r", amd, root=True, depends=["libstdc++6"]),
        pin("libstdc++6", b"a", ubuntu.format("amd64"), version="1:12~rc+b1"),
        pin("libstdc++6", b"b", ubuntu.format("arm64"), arch="arm64"),
        pin("data", b"d", "https://apt.example.test/pool/debian/data_1.0_all.deb"),
        wheels=[wheel],
    )
    document = sbom(tool)
    found = {it["purl"]: it["hashes"][0]["content"] for it in document["components"]}
    assert found == {
        PackageURL("deb", "amd", "rocblas", "1.0", "arch=amd64").to_string(): sha256(b"r"),
        PackageURL("deb", "ubuntu", "libstdc++6", "1:12~rc+b1", "arch=amd64").to_string(): sha256(b"a"),
        PackageURL("deb", "ubuntu", "libstdc++6", "1.0", "arch=arm64").to_string(): sha256(b"b"),
        PackageURL("deb", "apt.example.test", "data", "1.0", "arch=all").to_string(): sha256(b"d"),
        PackageURL("pypi", None, "jax-rocm7-pjrt", "0.9.1+rocm7", {"file_name": WHEEL}).to_string(): sha256(b"w"),
    }
    graph = {it["ref"]: it["dependsOn"] for it in document["dependencies"] if it["dependsOn"]}
    assert graph == {"lock": ["rocblas:amd64", WHEEL], "rocblas:amd64": ["libstdc++6:amd64"]}


def test_a_wheelhouse_keeps_its_own_hash(tool):
    wheel = pin("jax-rocm7-pjrt", b"zip", "https://example.test/w.zip", filename=WHEEL, member=WHEEL)
    del wheel["arch"]
    write_lock(tool.folder, wheels=[wheel])
    (component,) = sbom(tool)["components"]
    assert component["hashes"] == [] and component["externalReferences"][0]["hashes"][0]["content"] == sha256(b"zip")


def test_the_serial_number_follows_the_contents(tool):
    serials = set()
    for data in (b"old", b"republished"):
        write_lock(tool.folder, pin("aa", data, "file:///aa.deb"))
        serials.add(sbom(tool)["serialNumber"])
    assert len(serials) == 2


@pytest.mark.parametrize("command", [["sbom"], ["mirror", "out"]])
def test_a_missing_lock_is_an_error(tool, command):
    assert "accel.lock.json is missing" in tool.fails(*command)


@pytest.mark.parametrize(("words", "offered"), [("m", ["mirror"]), ("ba", []), ("mirror --d", ["--downloader-config"])])
def test_bash_completes(tool, words, offered):
    script = f"""
        {snippet("guides/install.md", "completions bash")}
        COMP_WORDS=(accel-repo {words}) COMP_CWORD={len(words.split())}
        function=$(complete -p accel-repo | sed 's/.*-F //; s/ .*//')
        $function accel-repo "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
        echo "${{COMPREPLY[@]}}"
    """
    env = {"PATH": f"{TOOL.parent}:/usr/bin:/bin"}
    result = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, check=True)
    assert (result.stdout.split(), result.stderr) == (offered, "")


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_the_flags(tool, shell):
    assert "downloader-config" in tool("completions", shell).stdout
