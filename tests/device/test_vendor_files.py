"""What ROCm's libraries read while they run, and what AMD's packages fail to declare. Each stand-in looks as its original does."""

import json
import subprocess

import pytest

from support import fatbins, hip, vendors
from support.bundles import brief, findings, put, verdict
from support.debs import Executable, Symlink, tarball
from support.elves import dynamic, write
from support.internet import Internet
from support.libs import executable, library
from support.project import USR_LIB, Project, installed, load, paths
from wheels.builders import wheel
from wheels.test_runtime_links import offer

ASKS = (
    '#include <stdlib.h>\nconst char* ask(void) {{ const char* value = getenv("{}"); return value ? value : "unset"; }}'
)
MIOPEN = installed(USR_LIB, "libMIOpen.so.1", ASKS.format("MIOPEN_SYSTEM_DB_PATH"), ["libamd_comgr.so.3"])
COMGR = installed(USR_LIB, "libamd_comgr.so.3", ASKS.format("CPLUS_INCLUDE_PATH"))
MODELS = ["gfx908.tn.model", "gfx908_metadata.tn.model"]


@pytest.fixture
def hub(bazel, tool, serve):
    return Project(bazel, tool, serve)


def add_miopen(apt):
    databases = vendors.under("usr/share/miopen/db", *MODELS, "gfx90878.db", "gfx1100_48.db", "gfx90a.tn.model")
    apt.add("libmiopen1", files=MIOPEN | databases, depends="libamd-comgr3")
    apt.add("libamd-comgr3", files=COMGR, depends="libclang-common-22-dev")
    for version in (22, 23):
        headers = {f"usr/lib/llvm-{version}/lib/clang/{version}/include/stdint.h": f"#define CLANG {version}\n"}
        apt.add(f"libclang-common-{version}-dev", files=headers)
    apt.add("librocrand-dev", files={"usr/include/rocrand/rocrand_xorwow.h": "#include <type_traits>\n"})
    standard = {"usr/include/c++/15/type_traits": "#include <bits/c++config.h>\n#include <stdint.h>\n"}
    standard |= {"usr/include/x86_64-linux-gnu/c++/15/bits/c++config.h": "#include <features.h>\n"}
    apt.add("libstdc++-15-dev", files=standard, depends="libc6-dev")
    c_library = {"usr/include/features.h": "#include <sys/cdefs.h>\n", "usr/include/x86_64-linux-gnu/sys/cdefs.h": ""}
    apt.add("libc6-dev", files=c_library).add(
        "a-tool", files=installed(USR_LIB, "libtool.so.1"), depends="libstdc++-15-dev"
    )


def test_miopen_reads_the_runtimes_databases_and_keeps_its_default_model(hub):
    add_miopen(hub.apt)
    hub.lock('packages = ["libmiopen1", "a-tool"]\n[rocm]\ngfx = ["gfx1100"]')
    said = hub.bazel("build", "@hub//:runtime").stderr
    assert "add `librocrand-dev`" in said and "such as `libstdc++-12-dev`" in said
    runtime = hub.bundle()
    miopen = runtime / "lib/libMIOpen.so.1"
    assert paths(runtime / load(miopen, "ask")[0]) == {*MODELS, "gfx1100_48.db"}
    assert load(miopen, "ask", env={"MIOPEN_SYSTEM_DB_PATH": "/mine%s"})[0] == "/mine%s"
    assert not (runtime / "include").exists()


def test_kernels_that_are_compiled_at_run_time_find_their_headers(hub):
    add_miopen(hub.apt)
    hub.lock('packages = ["libmiopen1", "librocrand-dev", "libstdc++-15-dev", "libclang-common-23-dev"]')
    assert "hint" not in hub.bazel("build", "@hub//:runtime").stderr
    comgr = hub.bundle() / "lib/libamd_comgr.so.3"
    folders = load(comgr, "ask")[0]
    assert load(comgr, "ask", env={"CPLUS_INCLUDE_PATH": "/mine"})[0] == f"{folders}:/mine"
    source = "#include <rocrand/rocrand_xorwow.h>\nCLANG"
    argv, env = (
        ["/usr/bin/g++", "-nostdinc", "-E", "-P", "-xc++", "-"],
        {"CPLUS_INCLUDE_PATH": folders, "PATH": "/usr/bin"},
    )
    assert subprocess.check_output(argv, input=source, env=env, text=True).split() == ["22"]


def naming_pack(name):
    """The source of a library whose code kpack has moved out. The section is the MessagePack that kpack writes."""
    path = f"../.kpack/{name}_@GFXARCH@.kpack"
    packed = b"\x82\xb2kpack_search_paths\x91\xd9" + bytes([len(path)]) + path.encode() + b"\xabkernel_name\xa3lib"
    return f'__attribute__((section(".rocm_kpack_ref"), used)) const char reference[] = {{{str(list(packed))[1:-1]}}};'


def test_a_program_carries_its_pack_from_amds_device_wheel(hub):
    packs = ["fft_lib_gfx942.kpack", "fft_lib_gfx942:xnack+.kpack"]
    contents = {
        "core": {"_rocm_sdk_core/lib/libamdhip64.so.7": library("libamdhip64.so.7")},
        "libraries": {"_rocm_sdk_libraries/lib/librocfft.so.0": library("librocfft.so.0", naming_pack("fft_lib"))},
        "device_gfx942": vendors.under("_rocm_sdk_libraries/.kpack", *packs),
    }
    tables = ""
    for name, files in contents.items():
        tables += offer(hub, wheel(f"rocm_sdk_{name}-7.14.0-py3-none-linux_x86_64.whl", files), "supplies")
    hub.bazel.write(
        "BUILD.bazel",
        "".join(
            f'filegroup(name = "{name}", srcs = ["@hub//:_runtime/lib/lib{name}"])\n'
            for name in ["rocfft.so.0", "amdhip64.so.7"]
        ),
    )
    hub.lock(f'packages = []\n[rocm]\ngfx = ["gfx942"]\n[runtime]\nper_library = true\n{tables}')

    def carried(name):
        return sorted(file.name for file in hub.bazel.files(f"//:{name}") if ".kpack" in file.name)

    assert carried("rocfft.so.0") == packs and carried("amdhip64.so.7") == []


def test_an_absent_pack_is_a_finding(tool, tmp_path):
    root = tmp_path / "root"
    put(root / "lib/librocfft.so.0", naming_pack("fft_lib"))
    missing = [("lib/librocfft.so.0", "missing-kernels", "gfx942")]
    assert findings(tool, root, "--gfx=gfx942") == missing
    write(root / ".kpack/rand_lib_gfx942.kpack", b"")
    assert findings(tool, root, "--gfx=gfx942") == missing
    write(root / ".kpack/fft_lib_gfx942.kpack", b"")
    assert findings(tool, root, "--gfx=gfx942") == []


@pytest.mark.parametrize(
    ("soname", "gpu", "is_finding"),
    [
        ("libhipsparselt.so.0", "gfx1100", False),
        ("libhipsparselt.so.0", "gfx90a", False),
        ("librccl.so.1", "gfx1151", False),
        ("librccl.so.1", "gfx1100", True),
        ("librocrand.so.1", "gfx1151", True),
    ],
)
def test_a_library_that_is_built_for_few_gpus(tool, tmp_path, soname, gpu, is_finding):
    write(tmp_path / "root/lib" / soname, fatbins.library(soname, [fatbins.bundle(fatbins.code("gfx942"))]))
    report = verdict(tool, tmp_path / "root", f"--gfx={gpu}")
    assert brief(report["findings" if is_finding else "hints"]) == [(f"lib/{soname}", "missing-kernels", gpu)]
    assert report["ok"] != is_finding


@pytest.mark.bazel(9)
def test_a_users_edits_add_to_ours(hub):
    opens = '#include <stdio.h>\nconst char* ask(void) { static char ids[9]; return fgets(ids, 9, fopen("/usr/share/libdrm/amdgpu.ids", "r")); }'
    files = installed(USR_LIB, "libamdhip64.so.7", flags=("-Wl,-z,execstack",)) | installed(
        USR_LIB, "libdrm_amdgpu.so.1", opens
    )
    hub.apt.add("hip", files=files | {"usr/share/libdrm/amdgpu.ids": "ours"})
    hub.lock(
        'packages = ["hip"]\n'
        + "".join(
            f'[package.hip.patchelf.{name}]\nsrc = "{USR_LIB}/lib{name}.so.{version}"\nadd_needed = ["libm.so.6"]\n'
            for name, version in [("amdhip64", 7), ("drm_amdgpu", 1)]
        )
    )
    hub.bazel.write(
        "BUILD.bazel",
        """
        load("@rules_accel//bazel:defs.bzl", "runtime_bundle")
        runtime_bundle(name = "edited", runtime = "@hub//:runtime", srcs = ["@hub//hip:amdhip64", "@hub//hip:drm_amdgpu"])
    """,
    )
    assert "warning" not in hub.bazel("build", "//:edited").stderr
    edited = hub.bundle("//:edited")
    assert load(edited / "lib/libdrm_amdgpu.so.1", "ask")[0] == "ours"
    assert "libm.so.6" in dynamic(edited / "lib/libamdhip64.so.7", "NEEDED")
    segments = subprocess.check_output(["readelf", "-lW", edited / "lib/libamdhip64.so.7"], text=True)
    assert [line.split()[6] for line in segments.splitlines() if "GNU_STACK" in line] == ["RW"]


def locked(tool, internet, manifest, *flags):
    (tool.folder / "accel.toml").write_text(manifest)
    said = tool("lock", *flags, *internet.flags).stderr
    packages = json.loads((tool.folder / "accel.lock.json").read_text())["packages"]
    return {package["name"]: package for package in packages}, said


@pytest.mark.parametrize(("distro", "suffix"), [("jammy", ""), ("noble", "t64")])
def test_what_amds_packages_link_and_do_not_declare(tool, serve, distro, suffix):
    internet = Internet(tool.folder, serve)
    amd = internet.repository(vendors.CLASSIC + "7.2.2", distro)
    amd.add("hipfft", depends="rocfft").add("rocfft").add("roctracer").add("hip-runtime-amd", depends="comgr")
    amd.add("comgr").publish()
    tables = internet.trusted("rocm") + internet.ubuntu([f"libdw1{suffix}", f"libelf1{suffix}"], suite=distro)
    rocm = f'[rocm]\nrelease = "7.2.2"\ndistro = "{distro}"\ngraphics = "none"\n{tables}'
    packages, _ = locked(tool, internet, f'packages = ["hipfft"]\n{rocm}')
    assert set(packages) == {"hipfft", "rocfft", "hip-runtime-amd", "comgr"} and not packages["hip-runtime-amd"].get(
        "root"
    )
    assert "hipfft -> hip-runtime-amd" in tool("why", "comgr").stdout
    packages, _ = locked(tool, internet, f'packages = ["roctracer"]\nexclude = ["libelf1*"]\n{rocm}')
    assert set(packages) == {"roctracer", "hip-runtime-amd", "comgr", f"libdw1{suffix}"}


@pytest.mark.bazel(9)
def test_hipblas_h_gets_the_header_that_it_includes(bazel, tool, serve, tmp_path):
    internet, top = Internet(tmp_path, serve), "opt/rocm/core-7.14/include"
    amd = internet.repository(vendors.THEROCK + "ubuntu2204", "stable")
    amd.add("amdrocm-blas-dev7.14", files={f"{top}/hipblas/hipblas.h": ""})
    amd.add("amdrocm-hipblas-common-dev7.14", files={f"{top}/hipblas-common/hipblas-common.h": ""}).publish()
    bazel.module(hip.INSTALL)
    head = 'packages = ["amdrocm-blas-dev"]\n[rocm]\nrelease = "7.14"\n'
    internet.lock_for(bazel, tool, head + internet.trusted("rocm") + internet.ubuntu())
    assert "hipblas-common/hipblas-common.h" in bazel("cquery", "deps(@rocm//:headers)").stdout


def test_what_the_compilers_programs_link_is_locked_for_the_build_only(tool, serve):
    internet = Internet(tool.folder, serve)
    xml, icu = library("libxml2.so.2", needed=("libicuuc.so.70",)), library("libicuuc.so.70")
    write(tool.folder / "libxml2.so.2", xml)
    lld = executable(
        "int main() {}", ("-xnone", "-Wl,--no-as-needed", "-Wl,--allow-shlib-undefined", f"{tool.folder}/libxml2.so.2")
    )
    amd = internet.repository(vendors.CLASSIC + "7.2.2", "jammy")
    amd.add("rocm-llvm", files={"opt/rocm-7.2.2/lib/llvm/bin/lld": Executable(lld)})
    amd.add("hip-runtime-amd").add("hip-dev").add("rocm-device-libs").publish()
    tables = internet.trusted("rocm") + internet.ubuntu()
    ubuntu = internet.repository(vendors.UBUNTU, "jammy")
    ubuntu.add(
        "libxml2",
        files={f"{USR_LIB}/libxml2.so.2.9": xml, f"{USR_LIB}/libxml2.so.2": Symlink("libxml2.so.2.9")},
        depends="libicu70",
    )
    ubuntu.add("libicu70", files={f"{USR_LIB}/libicuuc.so.70": icu}).add("libxml2-utils").publish()
    head = (
        'packages = ["hip-runtime-amd"]\n{}\n[rocm]\nrelease = "7.2.2"\ngraphics = "none"\ncompiler = true\n' + tables
    )

    packages, said = locked(tool, internet, head.format(""))
    assert packages["libxml2"]["build_only"] and packages["libicu70"]["build_only"] and "warning" not in said
    assert "compiler" in tool("why", "libxml2").stdout
    before = (tool.folder / "accel.lock.json").read_bytes()
    for flags in [(), ("--no-scan",), ("--update",)]:
        locked(tool, internet, head.format(""), *flags)
        assert (tool.folder / "accel.lock.json").read_bytes() == before
    packages, said = locked(tool, internet, head.format('exclude = ["libxml2"]'))
    assert "libxml2" not in packages and "the compiler for amd64 links `libxml2.so.2`" in said


@pytest.mark.parametrize("compression", ["", "xz"])
def test_the_devel_wheel_supplies_what_its_inner_tar_holds(hub, compression):
    inner = {"_rocm_sdk_devel/include/hip/hip_fp16.h": "half"}
    inner |= {"_rocm_sdk_devel/lib/libamdhip64.so": Symlink("../../_rocm_sdk_core/lib/libamdhip64.so.7")}
    files = {f"rocm_sdk_devel/_devel.tar.{compression}".rstrip("."): tarball(inner, compression, prefix="")}
    hub.lock(offer(hub, wheel("rocm_sdk_devel-7.14.0-py3-none-linux_x86_64.whl", files), "supplies"))
    assert (hub.bundle() / "include/hip/hip_fp16.h").read_text() == "half"
