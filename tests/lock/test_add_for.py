"""`add --for`, which finds the packages that a binary needs."""

import gzip
import itertools
import os
import random
import re
import zipfile

import pytest

from support import vendors
from support.bundles import opener
from support.debs import AptRepository, Symlink, sha256
from support.elf_writer import NEEDED, Elf
from support.elves import AARCH64_CC, write
from support.libs import executable, library
from support.project import USR_LIB, installed


class Repository(AptRepository):
    """Can also publish a `Contents` index."""

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.owners = {}

    def add(self, name, version="1.0", files=None, **fields):
        for path in files or ():
            self.owners.setdefault(path, []).append(f"libs/{name}")
        return super().add(name, version, files, **fields)

    def supply(self, name, *sonames, needed=(), **fields):
        files = {f"{USR_LIB}/{soname}": library(soname, needed=needed) for soname in sonames}
        return self.add(name, files=files, **fields)

    def publish_contents(self, path="main/Contents-amd64.gz"):
        self.publish()
        lines = (f"{path:<60} {','.join(owners)}\n" for path, owners in sorted(self.owners.items()))
        data = gzip.compress("".join(lines).encode())
        self.write(f"dists/{self.suite}/{path}", data)
        with (self.root / f"dists/{self.suite}/Release").open("a") as release:
            release.write(f" {sha256(data)} {len(data)} {path}\n")
        return self


@pytest.fixture
def apt(tmp_path):
    return Repository(tmp_path / "apt")


@pytest.fixture
def server(apt, serve):
    return serve(apt.root)


def needing(project, *sonames, name="libuser.so", source="", **options):
    return write(project.tool.folder / "mine" / name, library(name, source, sonames, **options))


def add_for(project, *files, **options):
    return project.tool("add", *project.flags, "--for", *files, **options).stderr


def downloaded(server):
    return {os.path.basename(path).split("_")[0] for path in server.paths if path.endswith(".deb")}


@pytest.mark.parametrize("path", ["main/Contents-amd64.gz", "Contents-amd64.gz"])
def test_a_contents_index_spares_every_other_download(project, apt, server, path):
    apt.supply("odd", "liba.so.1", needed=("libb.so.2",), depends="other").supply("other", "libb.so.2").supply(
        "liba2", "liba.so.2"
    )
    apt.add("browser", files={"usr/lib/browser/liba.so.1": library("liba.so.1"), "usr/share/a file/x": ""})
    apt.add("cross", files={"usr/aarch64-linux-gnu/lib/liba.so.1": library("liba.so.1", cc=AARCH64_CC)})
    project.write([], apt.publish_contents(path).source(server.url))
    said = add_for(project, needing(project, "liba.so.1", "libb.so.2", "libm.so.6"))
    assert project.listed == ["odd"] and downloaded(server) == {"odd", "other"}
    assert "`odd`, for liba.so.1, libb.so.2" in said and "warning" not in said
    project.lock("--check")

    before = project.manifest.read_bytes(), project.bytes
    assert "Nothing to add" in add_for(project, project.tool.folder / "mine")
    assert (project.manifest.read_bytes(), project.bytes) == before


def test_a_dependency_becomes_a_root_if_the_runtime_would_lack_its_library(project, apt):
    apt.supply("app", "libapp.so.1", depends="upper, lower, private").supply("lower", "liblower.so.1")
    apt.supply("upper", "libupper.so.1", needed=("liblower.so.1",))
    hidden = installed("usr/lib/private/plugins", "libhidden.so")
    apt.add("private", files=hidden | installed(USR_LIB, "libprivate.so.1"))
    project.write(["app"], apt.publish().source()).lock()
    said = add_for(project, needing(project, "libapp.so.1", "libupper.so.1", "liblower.so.1", "libhidden.so"))
    assert project.listed == ["app", "upper"] and "`upper`, for liblower.so.1, libupper.so.1" in said
    assert re.search("warning: `private` has libhidden.so.*`include`", said)


def test_a_contents_index_is_verified(project, apt):
    project.write([], apt.supply("a", "liba.so.1").publish_contents().source())
    apt.write("dists/stable/main/Contents-amd64.gz", gzip.compress(b"usr/lib/liba.so.1 libs/other\n"))
    assert "Contents-amd64.gz" in add_for(project, needing(project, "liba.so.1"), status=1)


def test_a_contents_index_that_the_mirror_lacks_is_done_without(project, apt):
    project.write([], apt.supply("odd", "liba.so.1").publish_contents().source())
    (apt.root / "dists/stable/main/Contents-amd64.gz").unlink()
    add_for(project, needing(project, "liba.so.1"))
    assert project.listed == ["odd"]


@pytest.mark.parametrize("publish", [Repository.publish, Repository.publish_contents])
def test_a_soname_that_no_file_is_named_for_is_found(project, apt, publish):
    apt.add("firmware", files={"usr/lib/libfw.so": library("libfw.so.2")})
    apt.add("libfw-dev", files={f"{USR_LIB}/libfw.so": Symlink("libfw.so.2")})
    project.write([], publish(apt).source())
    add_for(project, needing(project, "libfw.so.2"))
    assert project.listed == ["firmware"]


def with_decoys(apt, count=60):
    for number in range(count):
        apt.add(f"decoy{number}")
    return apt


def test_likely_names_are_scanned_first(project, apt, server):
    with_decoys(apt).supply("libfoo-bar3", "libfoo_bar.so.3").supply("hsa-rocr", "libhsa-runtime64.so.1")
    project.write([], apt.publish().source(server.url))
    add_for(project, needing(project, "libfoo_bar.so.3", "libhsa-runtime64.so.1"))
    assert project.listed == ["hsa-rocr", "libfoo-bar3"] == sorted(downloaded(server))


def test_a_package_that_is_named_for_the_library_is_scanned_whatever_its_size(project, apt):
    project.write([], apt.supply("libbig1", "libbig.so.1").publish().source())
    add_for(project, needing(project, "libbig.so.1"), env={"ACCEL_REPO_MAX_SEARCH_SIZE": "1"})
    assert project.listed == ["libbig1"]


def test_an_odd_name_is_found_within_a_stated_bound_and_the_scans_are_kept(project, apt, server):
    project.write([], with_decoys(apt).supply("zzz", "liba.so.1").publish().source(server.url))
    user = needing(project, "liba.so.1")
    said = add_for(project, user, env={"ACCEL_REPO_MAX_SEARCH_PACKAGES": "10"})
    assert "ACCEL_REPO_MAX_SEARCH_PACKAGES" in said and "no source has" not in said
    first = downloaded(server)
    assert len(first) == 10 and project.listed == []
    assert "ACCEL_REPO_MAX_SEARCH_SIZE" in add_for(project, user, env={"ACCEL_REPO_MAX_SEARCH_SIZE": "1"})

    server.requests.clear()
    assert "2.0 GiB" in add_for(project, user)
    assert project.listed == ["zzz"] and not first & downloaded(server)


def test_a_package_that_cannot_be_read_does_not_end_the_search(project, apt):
    project.write([], apt.add("liba1").add("liba-x").supply("odd", "liba.so.1").publish().source())
    (apt.root / "pool/liba1_1.0_amd64.deb").unlink()
    apt.write("pool/liba-x_1.0_amd64.deb", b"republished")
    add_for(project, needing(project, "liba.so.1"))
    assert project.listed == ["odd"]


def test_it_ends_with_what_no_source_has(project, apt):
    project.write([], apt.supply("liba1", "liba.so.1").supply("libb5", "libb.so.5").publish_contents().source())
    said = add_for(project, needing(project, "liba.so.1", "libb.so.7", "libnone.so.1"))
    assert project.listed == ["liba1"]
    ending = said[said.index("warning: no source has") :]
    assert re.search(r"libb.so.7.*libuser.so.*`libb5` has libb.so.5", ending) and "libnone.so.1" in ending
    assert "Wrote" not in ending


def test_it_reads_programs_folders_and_wheels(project, apt, tmp_path):
    for name in "abde":
        apt.supply(f"lib{name}1", f"lib{name}.so.1")
    project.write([], apt.supply("libown1", "libown.so.1").publish_contents().source())
    libraries = write(tmp_path / "link/liba.so.1", library("liba.so.1")).parent
    program = write(tmp_path / "main", executable("int main() {}", (f"-Wl,--no-as-needed,{libraries}/liba.so.1",)))
    write(tmp_path / "folder/deep/module.so", library("", needed=("libb.so.1", "libown.so.1")))
    write(tmp_path / "folder/README", b"text")
    (tmp_path / "folder/dangling.so").symlink_to("nowhere")
    with zipfile.ZipFile(tmp_path / "x-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("x/_native.so", library("", needed=("libd.so.1",)))
        wheel.writestr("x.libs/libown.so.1", library("libown.so.1"))
    add_for(project, program, "folder", "x-1-py3-none-any.whl")
    assert project.listed == ["liba1", "libb1", "libd1"]


@pytest.mark.parametrize(
    ("name", "said"), [("absent", "cannot read"), ("text", "no shared library"), ("empty", "no shared library")]
)
def test_a_path_with_nothing_to_load_is_an_error(project, apt, tmp_path, name, said):
    project.write([], apt.publish().source())
    (tmp_path / "text").write_text("text")
    (tmp_path / "empty").mkdir()
    assert said in add_for(project, name, status=1)


def test_the_host_and_excluded_packages_are_left_out(project, apt):
    apt.supply("liba1", "liba.so.1").supply("libdrv1", "libdrv.so.1").supply("libx1", "libx.so.1")
    tables = 'exclude = ["libx*"]\n[runtime]\nhost = ["libdrv.so.1"]\n' + apt.publish_contents().source()
    said = add_for(project.write([], tables), needing(project, "liba.so.1", "libdrv.so.1", "libx.so.1"))
    assert project.listed == ["liba1"] and "libdrv1" not in said
    assert re.search(r"libx.so.1.*`libx1` has it, but", said)


def test_a_supplier_that_cannot_be_installed_gives_way(project, apt):
    apt.supply("liba1", "liba.so.1", depends="absent").supply("other", "liba.so.1")
    add_for(project.write([], apt.publish_contents().source()), needing(project, "liba.so.1"))
    assert project.listed == ["other"]


def test_an_older_version_is_asked_for_if_only_it_has_the_soname(project, apt):
    apt.supply("foo", "libfoo.so.1").add("foo", "2.0", installed(USR_LIB, "libfoo.so.2"))
    add_for(project.write([], apt.publish().source()), needing(project, "libfoo.so.1"))
    assert project.listed == ["foo (= 1.0)"]


def test_a_package_is_limited_to_the_arch_that_has_it(project, tmp_path):
    apt = Repository(tmp_path / "apt", arches=("amd64", "arm64")).add("base", arch="all").supply("liba1", "liba.so.1")
    project.write(["base"], apt.publish().source())
    foreign = needing(project, "liba.so.1", name="libarm.so", cc=AARCH64_CC)
    assert "`arches`" in add_for(project, foreign, status=1)
    project.write(["base"], 'arches = ["amd64", "arm64"]\n' + apt.source())
    add_for(project, needing(project, "liba.so.1"))
    assert project.listed == ["base", "liba1 [amd64]"]


@pytest.mark.parametrize("seed", range(8))
def test_the_packages_are_the_fewest_possible(project, apt, seed):
    """Compared with trying every subset."""
    rng, sonames = random.Random(seed), [f"libs{number}.so.1" for number in range(7)]
    covers = {}
    for number in range(8):
        own, below = (
            set(rng.sample(sonames, rng.randint(1, 3))),
            rng.sample(sorted(covers), min(number, rng.randint(0, 1))),
        )
        apt.supply(
            f"p{number}",
            *sorted(own),
            **({"depends": below[0], "needed": tuple(sorted(covers[below[0]] - own))} if below else {}),
        )
        covers[f"p{number}"] = own.union(*(covers[name] for name in below))
    wanted = set().union(*covers.values())

    def is_enough(names):
        return set().union(*(covers[name] for name in names)) == wanted

    fewest = next(size for size in range(9) if any(map(is_enough, itertools.combinations(covers, size))))
    add_for(project.write([], apt.publish_contents().source()), needing(project, *sorted(wanted)))
    assert is_enough(project.listed) and len(project.listed) == fewest


def test_what_a_package_needs_and_does_not_declare_is_added(project, apt):
    apt.add("hip", files=installed(USR_LIB, "libamdhip64.so.7", needed=["libz.so.1"]))
    apt.supply("zlib1g", "libz.so.1").supply("compiler-support", "libamd_comgr.so.3").supply("rtc", "libhiprtc.so.7")
    add_for(project.write([], apt.publish_contents().source()), needing(project, "libamdhip64.so.7"))
    assert project.listed == ["compiler-support", "hip", "zlib1g"]


def test_a_known_dlopen_name_of_the_file_itself_is_added_in_its_version(project, apt):
    apt.supply("comgr2", "libamd_comgr.so.2").supply("comgr3", "libamd_comgr.so.3").supply("rtc", "libhiprtc.so.7")
    user = needing(project, name="libamdhip64.so.6", source=opener("libamd_comgr.so.2"))
    add_for(project.write([], apt.publish_contents().source()), user)
    assert project.listed == ["comgr2"]


ROCM_PLUGIN = ("libamdhip64.so.7", "libhsa-runtime64.so.1", "librocblas.so.5", "libMIOpen.so.1", "librccl.so.1")


def test_amds_repository_gives_its_plain_names(project, internet):
    project.write([], '[rocm]\nrelease = "7.2.2"\n' + vendors.publish_classic(internet))
    said = add_for(project, needing(project, *ROCM_PLUGIN, "libroctx64.so.4", "librocm_sysdeps_z.so.1"))
    assert project.listed == ["miopen-hip", "rccl"]
    assert "TheRock" in said.split("no source has")[1]
    assert not [path for path in internet.server.paths if re.search(r"7\.2\.2_", path)]


def test_therock_gives_families_without_their_series(project, internet):
    project.write([], '[rocm]\nrelease = "7.14.0"\ngfx = ["gfx942"]\n' + vendors.publish_therock(internet))
    add_for(project, needing(project, *ROCM_PLUGIN))
    assert project.listed == ["amdrocm-dnn", "amdrocm-rccl"]
    assert "amdrocm-blas7.14-gfx942" in project.packages


def test_neurons_network_plugin_does_not_bring_ubuntus_libfabric(project, internet):
    project.write([], '[neuron]\nrelease = "2.24.0"\n' + vendors.publish_neuron(internet))
    said = add_for(project, needing(project, "libnrt.so.1", "libnccom.so.2", "libzstd.so.1", name="libneuronpjrt.so"))
    assert project.listed == ["libzstd1"] and "warning" not in said


def test_a_library_outside_a_roots_prefix_supplies_nothing(project, apt, server):
    apt.add("tool", files=installed("opt/tool/lib", "libtool.so.1") | installed(USR_LIB, "liba.so.1"))
    apt.supply("liba1", "liba.so.1").publish_contents()
    project.write(["tool"], 'package.tool.strip_prefix = "opt/tool"\n' + apt.source(server.url)).lock()
    assert "Adding `liba1`, for liba.so.1" in add_for(project, needing(project, "liba.so.1"))


@pytest.mark.parametrize("limit", ["ACCEL_REPO_MAX_LISTED_FILES", "ACCEL_REPO_MAX_UNPACKED_SIZE"])
def test_a_contents_index_has_limits(project, apt, limit):
    apt.supply("a", "liba.so.1").owners.update({f"usr/lib/{n}/liba.so.1": ["libs/a"] for n in range(200)})
    project.write([], apt.publish_contents().source())
    said = add_for(project, needing(project, "liba.so.1"), env={limit: "100"}, status=1)
    assert "Contents-amd64.gz" in said and f"set {limit} higher" in said


def test_a_name_with_a_line_end_forges_no_line(project, apt):
    forged = "liba.so.1\nWrote accel.lock.json"
    files = {f"{USR_LIB}/libb.so.1": Elf("libb.so.1", [(NEEDED, forged)]).encode()}
    project.write(["b"], apt.add("b", files=files).publish_contents().source())
    user = write(project.tool.folder / "mine/lib\nWrote it.so", Elf("libuser.so", [(NEEDED, forged)]).encode())
    for command in [["lock", "--dry-run"], ["add", "--for", user], ["why", "b"], ["check", user.parent]]:
        result = project.tool(*command, status=None)
        said = result.stdout + result.stderr
        lines = [line for line in said.splitlines() if line.startswith("Wrote")]
        assert lines == ["Wrote accel.lock.json"] * (command[0] == "add"), said
        assert "liba.so.1\\nWrote" in said or command[0] in ["lock", "why"], said
