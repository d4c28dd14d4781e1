"""`add --for` on JAX's real ROCm wheels, against Debian's ROCm 7. readelf, dpkg and Debian's index are the oracles."""

import gzip
import re
import subprocess
import tomllib
import zipfile

from support.elves import dynamic
from support.full_run import slow
from support.inputs import debian, debian_sources, debian_suites, jax_wheel, setup_script
from support.project import HOST_LIBRARIES

pytestmark = slow


def needed_by(wheels, folder):
    for wheel in wheels:
        zipfile.ZipFile(wheel).extractall(folder)
    files = list(folder.rglob("*.so"))
    needed = {name for file in files for name in dynamic(file, "NEEDED")}
    for file in files:
        file.unlink()
    return {name for name in needed if not name.startswith(HOST_LIBRARIES)}


def suppliers_of(sonames, mirror):
    """By soname, the package that the first suite to have it lists."""
    found = {}
    for suite in debian_suites("experimental"):
        index = gzip.decompress((mirror / "dists" / suite / "main/Contents-amd64.gz").read_bytes())
        for soname, package in re.findall(rb"\nusr/lib/x86_64-linux-gnu/(lib[^/\s]+) +\S+/(\S+)", index):
            if soname.decode() in sonames:
                found.setdefault(soname.decode(), package.decode())
    return found


def test_jaxs_plugin_gets_what_debian_has(project, tmp_path):
    wheels = [jax_wheel("plugin"), jax_wheel("pjrt")]
    needed = needed_by(wheels, tmp_path / "wheels")
    mirror, _ = debian("experimental")
    setup_script("stage_debs.py", "--contents", "experimental", mirror)
    suppliers = suppliers_of(needed, mirror)
    assert {"libamdhip64.so.7", "libMIOpen.so.1"} <= set(suppliers) and len(suppliers) < len(needed)
    debian("experimental", *sorted(set(suppliers.values())))

    project.write([], '[rocm]\ngfx = ["gfx942"]\n' + debian_sources("experimental"))
    said = project.tool("add", "--for", *wheels, timeout=3600).stderr
    print(said)
    project.lock("--check")
    assert set(re.findall(r"^  (\S+), which", said.split("no source has")[1], re.MULTILINE)) == needed - set(suppliers)
    for soname, name in suppliers.items():
        deb = project.packages[name]["urls"][0].removeprefix("file://")
        assert subprocess.check_output(["dpkg-deb", "-f", deb, "Package"], text=True).strip() == name
        assert f"is in {name}\n" in project.tool("why", soname).stdout

    # Several suppliers need not be roots, because others link their libraries.
    roots = tomllib.loads(project.manifest.read_text())["packages"]
    assert set(roots) < set(suppliers.values())
    assert suppliers["libamdhip64.so.7"] not in roots
    assert "Nothing to add" in project.tool("add", "--for", *wheels).stderr
