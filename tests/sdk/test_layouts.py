"""The folder's shape, from stand-ins for each way in which a vendor publishes."""

import subprocess
import tomllib

import pytest

from support import vendors
from support.debs import AptRepository, Executable, Symlink, tarball
from support.elves import dynamic
from support.inputs import ROOT, shared
from support.libs import executable, library
from support.project import installed, load, paths
from support.sdk import MACHINE
from support.tool import TOOL
from support.user import shell
from wheels.builders import wheel, write_all

HIP = "libamdhip64.so.7"


@pytest.fixture
def make(tool, internet):
    """Locks a manifest and makes its folder, then moves that and checks it."""

    def start(manifest, *flags):
        (tool.folder / "accel.toml").write_text(manifest)
        tool("lock", *internet.flags)
        start.said = tool("sdk", "first", *flags, *internet.flags).stderr
        folder = (tool.folder / "first").rename(tool.folder / "my sdk")
        tool("check", folder, "--lock", "accel.lock.json", *flags)
        links = [path for path in folder.rglob("*") if path.is_symlink()]
        assert all(link.exists() and link.resolve().is_relative_to(folder) for link in links)
        return folder

    return start


def rocm(release, packages, gfx=("gfx942",)):
    return f'packages = {packages}\n[rocm]\nrelease = "{release}"\ngfx = {list(gfx)}\n'


def assert_loads_from(folder, name):
    _, mapped = load(folder / "lib" / name)
    assert mapped and all(path.startswith(f"{folder}/") for path in mapped)


def gpus_named(folder):
    return {gpu for gpu in vendors.TARGETS for path in paths(folder) if gpu in path}


def test_amds_classic_packages(make, internet, tool):
    folder = make(rocm("7.2.2", ["hip-dev", "rocblas-dev"]) + vendors.publish_classic(internet))
    expected = ["include/rocblas/rocblas.h", "include/hsa/hsa.h", "bin/rocminfo", ".info/version", "share/hip/version"]
    expected += ["lib/rocblas/library/TensileLibrary_lazy_gfx942.dat", "lib/rocm_sysdeps/lib/libnuma.so.1"]
    assert [path for path in expected if not (folder / path).exists()] == []
    assert gpus_named(folder) == {"gfx942"} and not {"usr", "opt"} & {path.name for path in folder.iterdir()}
    assert_loads_from(folder, "librocblas.so")

    (tool.folder / "main.c").write_text(
        "#include <rocblas/rocblas.h>\nint main() { char v[99]; return rocblas_get_version_string(v, 99); }"
    )
    flags = ["-D__HIP_PLATFORM_AMD__", f"-I{folder}/include", f"-L{folder}/lib", f"-Wl,-rpath,{folder}/lib"]
    subprocess.run(["gcc", "main.c", *flags, "-lrocblas"], cwd=tool.folder, check=True)
    subprocess.run([tool.folder / "a.out"], env={}, check=True)

    lacking = tool.fails("sdk", folder, "--for", "xla")
    assert "lib/libMIOpen.so; add `miopen-hip-dev`" in lacking and "set `compiler = true`" in lacking
    assert "lib/librocblas.so" not in lacking and "XLA would miss" in make.said


def test_therocks_packages(make, internet, tool):
    manifest = rocm("7.14", ["amdrocm-blas", "amdrocm-runtime-dev"], ["gfx90a", "gfx942"])
    folder = make(manifest + vendors.publish_therock(internet), "--gfx", "gfx942")
    assert [path.name for path in (folder / ".kpack").glob("blas*")] == ["blas_lib_gfx942.kpack"]
    assert (folder / "amdgcn/bitcode/ocml.bc").exists() and (folder / "llvm/lib/libLLVM.so.23.0").exists()
    assert_loads_from(folder, "librocblas.so")
    # Its search path already holds, so the file is the vendor's.
    assert dynamic(folder / "lib" / HIP, "RUNPATH") == ["$ORIGIN:$ORIGIN/rocm_sysdeps/lib:$ORIGIN/llvm/lib"]
    assert "add `amdrocm-dnn-dev`" in tool.fails("sdk", folder, "--for", "xla", "--gfx", "gfx942")
    assert "`gfx1100` is not among the manifest's GPUs" in tool.fails("sdk", "--gfx", "gfx1100", folder)


def test_neuron(make, internet):
    folder = make('[neuron]\nrelease = "2.24.0"\ninstance = "inf2"\n' + vendors.publish_neuron(internet))
    assert (folder / "include/nrt/nrt.h").exists() and "XLA" not in make.said
    assert not [path for path in paths(folder) if "rocm" in path or path.startswith("lib/libstdc++")]
    assert_loads_from(folder, "libnrt.so")


def therock_files(core, libraries):
    runpath = f"-Wl,-rpath,$ORIGIN/../../{core}/lib:/opt/rocm/lib"
    return (
        {f"{core}/lib/{HIP}": library(HIP), f"{core}/lib/llvm/amdgcn/bitcode/ockl.bc": ""},
        {f"{libraries}/lib/librocfft.so.0": library("librocfft.so.0", needed=(HIP,), flags=(runpath,))},
        {f"{libraries}/.kpack/fft_lib_{gpu}.kpack": gpu for gpu in ["gfx90a", "gfx942"]},
    )


def assert_is_therock(folder):
    assert (folder / "amdgcn/bitcode/ockl.bc").exists() and (folder / "include/hip/hip_fp16.h").exists()
    assert paths(folder / ".kpack") == {"fft_lib_gfx942.kpack"}
    assert_loads_from(folder, "librocfft.so")


def test_therocks_wheels(make, tmp_path):
    core, libraries, device = therock_files("_rocm_sdk_core", "_rocm_sdk_libraries")
    inner = {"_rocm_sdk_devel/include/hip/hip_fp16.h": ""}
    inner |= {f"_rocm_sdk_devel/lib/{name}": Symlink(f"../../_rocm_sdk_core/lib/{HIP}") for name in [HIP, "libhip.so"]}
    contents = {"core": core, "libraries": libraries, "device_gfx942": device}
    contents["devel"] = {"rocm_sdk_devel/_devel.tar": tarball(inner, prefix="")}
    manifest = '[rocm]\ngfx = ["gfx942"]\n'
    for name, files in contents.items():
        built = wheel(
            f"rocm_sdk_{name}-7.14.0-py3-none-linux_x86_64.whl", files | {f"_rocm_sdk_{name}/__init__.py": name}
        )
        project = f"rocm-sdk-{name}".replace("_", "-")
        write_all(tmp_path / "index" / project, built | {"index.html": f'<a href="{next(iter(built))}">'.encode()})
        manifest += f'[[wheel]]\nname = "{project}"\nindex = "{(tmp_path / "index").as_uri()}"\nruntime = "supplies"\n'
    folder = make(manifest)
    assert_is_therock(folder)
    assert (folder / "lib/libhip.so").samefile(folder / "lib" / HIP) and not list(folder.glob("*rocm_sdk*"))


def test_therocks_tarball(make, tmp_path):
    files = {path: data for part in therock_files("top", "top") for path, data in part.items()}
    files |= {"top/include/hip/hip_fp16.h": "", "top/lib/here": Symlink("."), "top/bin/gone": Symlink("/etc/passwd")}
    files["top/bin/fft-test"] = Executable(library("test", needed=("libgtest.so.1",)))
    (tmp_path / "dist.tar.gz").write_bytes(tarball(files, "gz"))
    table = f'[[archive]]\nname = "therock"\nurls = ["{tmp_path.as_uri()}/dist.tar.gz"]\nstrip_prefix = "top"\n'
    folder = make('[rocm]\ngfx = ["gfx942"]\n' + table)
    assert_is_therock(folder)
    assert "bin/fft-test (missing-library: libgtest.so.1)" in make.said
    assert not any(
        (folder / path).is_symlink() or (folder / path).exists() for path in ["bin/fft-test", "bin/gone", "lib/here"]
    )


def test_pkg_config_and_cmake_name_the_folder(make, tmp_path):
    top = "opt/rocm-7.2.2"
    pc = "prefix={}\nlibdir=${{prefix}}/{}\nName: x\nDescription: x\nVersion: 1\nLibs: -L${{libdir}} -l{}\n"
    amds = installed(f"{top}/lib", "libamds.so.1") | {
        f"{top}/lib/pkgconfig/amds.pc": pc.format(f"/{top}", "lib", "amds")
    }
    amds[f"{top}/lib/cmake/amds/amds-config.cmake"] = f'set(AMDS "/{top}/lib/libamds.so")'
    multiarch = "lib/x86_64-linux-gnu"
    debians = installed(f"usr/{multiarch}", "libdebians.so.1")
    debians[f"usr/{multiarch}/pkgconfig/debians.pc"] = pc.format("/usr", multiarch, "debians")
    apt = AptRepository(tmp_path / "apt").add("amds", files=amds).add("debians", files=debians).publish()
    folder = make('packages = ["amds", "debians"]\n[rocm]\n' + apt.source())
    (tmp_path / "main.c").write_text("int main() {}")
    (tmp_path / "find.cmake").write_text('find_package(amds REQUIRED)\nfile(SIZE "${AMDS}" size)')
    script = f'eval "$({TOOL} sdk "{folder}")"; cmake -P find.cmake; eval gcc main.c $(pkg-config --libs amds debians)'
    shell(script, tmp_path, MACHINE)


def test_a_missing_library_or_a_clash_is_refused(tool):
    apt = AptRepository(tool.folder / "apt").add("a", files=installed("usr/lib", "liba.so.1", needed=("libgone.so.1",)))
    for name in "bc":
        apt.add(name, files={"usr/include/x.h": name, f"usr/bin/{name}": Executable(executable("int main() {}"))})
    source = apt.publish().source()
    for roots, cause in [
        (["a"], "`libgone.so.1`, which is absent"),
        (["b", "c"], "each have a different `include/x.h`"),
    ]:
        (tool.folder / "accel.toml").write_text(f"packages = {roots}\n{source}")
        tool("lock")
        assert cause in tool.fails("sdk", "sdk") and not list(tool.folder.glob("*sdk*"))


def test_the_manifest_for_xla_names_amds_packages_for_all_of_its_needs():
    needs = tomllib.loads((ROOT / "src/sdk/rocm.toml").read_text())["folder"]["needs"]["xla"]
    packages = tomllib.loads((ROOT / "examples/xla/accel.toml").read_text())["packages"]
    assert set(packages) == {need["packages"]["classic"] for need in needs if "packages" in need}
    index = shared("data/apt-indexes/rocm-6.3.1-focal-amd64.Packages").read_text()
    assert [name for name in packages if f"Package: {name}\n" not in index] == []


def test_two_libraries_with_one_soname_and_no_link_must_be_equal(tool):
    files = {f"usr/lib/liba.so.1.{minor}": library("liba.so.1", f"int v{minor};") for minor in (9, 10)}
    apt = AptRepository(tool.folder / "apt").add("tie", files=files)
    apt.add("linked", files=files | {"usr/lib/liba.so.1": Symlink("liba.so.1.9")})
    user = {"usr/lib/libuser.so.1": library("libuser.so.1", needed=("liba.so.1",))}
    apt.add("of-dependency", files=user, depends="tie")
    hidden = {f"usr/lib/{minor}/liba.so.1": library("liba.so.1", f"int v{minor};") for minor in (9, 10)}
    apt.add("of-folders", files=user | hidden).publish()

    def make(name, **options):
        (tool.folder / "accel.toml").write_text(f'packages = ["{name}"]{apt.source()}')
        tool("lock")
        return tool("sdk", name, **options).stderr

    make("linked")
    assert b"v9" in (tool.folder / "linked/lib/liba.so").read_bytes()
    assert "no link says which is `liba.so.1`" in make("tie", status=1)
    assert "each have a different" in make("of-dependency", status=1)
    assert "needs `liba.so.1`, but no search path leads to" in make("of-folders", status=1)
