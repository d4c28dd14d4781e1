"""What `compiler = true` locks, on generated repositories and AMD's real index."""

import json

from support import hip
from support.debs import AptRepository
from support.inputs import shared
from support.internet import Internet
from support.project import Project, installed

HEAD = "packages = {}\n[rocm]\ncompiler = {}\n"


def lock(tool, text, *flags):
    """The locked packages: all, the roots, the compiler's, and those that only it needs."""
    (tool.folder / "accel.toml").write_text(text)
    tool("lock", "--no-scan", *flags)
    packages = json.loads((tool.folder / "accel.lock.json").read_text())["packages"]
    keys = ["name", "root", "compiler", "build_only"]
    return [{package["name"] for package in packages if package.get(key)} for key in keys]


def debian_like(folder, apt=None):
    apt = apt or AptRepository(folder / "apt")
    apt.add("hipcc", depends="clang-17, lld-17, llvm-17, rocm-device-libs-17, libamdhip64-dev, perl, file")
    apt.add("clang-17", depends="libllvm17, libclang-common-17-dev, libstdc++-12-dev | libstdc++-13-dev")
    apt.add("libamdhip64-dev", depends="libamdhip64-5")
    apt.add("libamdhip64-5", files=installed("usr/lib", "libamdhip64.so.5"), depends="libllvm17")
    apt.add("script", depends="perl").add("clang-19")
    for name in sorted(PARTS - {"clang-17", "libamdhip64-dev"} | {"libllvm17", "perl", "file", "libstdc++-12-dev"}):
        apt.add(name, "1.0+dfsg")
    return apt.publish()


PARTS = {"clang-17", "libamdhip64-dev", "libclang-common-17-dev", "lld-17", "llvm-17", "rocm-device-libs-17"}


def test_the_compiler_comes_and_goes_without_changing_the_runtime(tool):
    source, roots = debian_like(tool.folder).source(), ["libamdhip64-5", "script"]
    without = lock(tool, HEAD.format(roots, "false") + source)
    before = (tool.folder / "accel.lock.json").read_bytes()
    assert b'"compiler"' not in before
    names, new_roots, compiler, build_only = lock(tool, HEAD.format(roots, "true") + source)
    assert (new_roots, compiler, build_only) == (set(roots), PARTS, PARTS | {"hipcc"})
    assert names - build_only == without[0] == {*roots, "libllvm17", "perl"}
    assert "compiler" in tool("why", "lld-17").stdout
    tool("lock", "--check")
    lock(tool, HEAD.format(roots, "false") + source)
    assert (tool.folder / "accel.lock.json").read_bytes() == before


def test_the_hip_runtime_becomes_a_root_if_nothing_leads_to_it(tool):
    names, roots, _, build_only = lock(tool, HEAD.format([], "true") + debian_like(tool.folder).source())
    assert (roots, names - build_only) == ({"libamdhip64-5"}, {"libamdhip64-5", "libllvm17"})


def test_another_clang_in_the_manifest_is_not_the_compiler(tool):
    _, _, compiler, _ = lock(tool, HEAD.format(["clang-19"], "true") + debian_like(tool.folder).source())
    assert compiler == PARTS


def test_a_newer_hipcc_moves_no_pin_until_it_is_asked_to(tool):
    apt = debian_like(tool.folder)
    text = HEAD.format(["libamdhip64-5"], "true") + apt.source()
    first = lock(tool, text)
    apt.add("hipcc", "2.0", depends="clang-19, libamdhip64-dev").publish()
    assert lock(tool, text) == first
    assert lock(tool, text, "--update", "hipcc")[2] == {"clang-19", "libamdhip64-dev"}


def test_a_source_with_no_compiler(tool):
    source = AptRepository(tool.folder / "apt").add("a").publish().source()
    (tool.folder / "accel.toml").write_text(HEAD.format(["a"], "true") + source)
    assert "`compiler = true`, but no source has any of" in tool.fails("lock")


def test_amds_real_index(tool, serve):
    internet = Internet(tool.folder, serve)
    index = shared("data/apt-indexes/rocm-6.3.1-focal-amd64.Packages").read_text()
    internet.index("https://repo.radeon.com/rocm/apt/6.3.1", "focal", index)
    tables = internet.trusted("rocm") + internet.ubuntu(suite="focal")
    head = 'packages = ["hip-runtime-amd"]\nexclude = ["lib*", "kmod", "pciutils", "zlib1g", "python3"]\n'
    head += '[rocm]\nrelease = "6.3.1"\ndistro = "focal"\ngraphics = "none"\ncompiler = true\n'
    _, roots, compiler, build_only = lock(tool, head + tables, *internet.flags)
    assert roots == {"hip-runtime-amd"}
    assert compiler == {"hip-dev", "rocm-device-libs", "rocm-llvm"} and compiler <= build_only


def test_therock_takes_the_compiler_of_the_patch_release(tool, serve):
    internet = Internet(tool.folder, serve)
    amd = internet.repository("https://repo.amd.com/rocm/packages-multi-arch/ubuntu2204", "stable")
    for version in ["7.14.0-3", "7.14.1-0"]:
        amd.add("amdrocm-runtime7.14", version, depends="amdrocm-llvm7.14").add("amdrocm-llvm7.14", version)
        amd.add("amdrocm-runtime-dev7.14", version, depends="amdrocm-llvm-dev7.14").add("amdrocm-llvm-dev7.14", version)
    amd.publish()
    text = (
        HEAD.format(["amdrocm-runtime"], "true") + 'release = "7.14.0"\n' + internet.trusted("rocm") + internet.ubuntu()
    )
    names, roots, compiler, build_only = lock(tool, text, *internet.flags)
    assert (roots, build_only) == ({"amdrocm-runtime7.14"}, {"amdrocm-runtime-dev7.14"})
    assert compiler == names - roots == {"amdrocm-llvm7.14", "amdrocm-runtime-dev7.14"}
    assert "7.14.1" not in (tool.folder / "accel.lock.json").read_text()


def test_a_hip_target_says_what_is_missing(real_bazel, tool, serve):
    project = Project(real_bazel, tool, serve)
    project.apt.add("a")
    project.lock('packages = ["a"]')
    real_bazel.write("BUILD.bazel", hip.LOADS + 'hip_library(name = "kernels")')
    assert 'register_toolchains("@rocm//:hip_toolchain")' in real_bazel.fails("build", "//:kernels")
    with (real_bazel.workspace / "MODULE.bazel").open("a") as module:
        module.write('register_toolchains("@hub//:hip_toolchain")\n')
    assert "set `compiler = true` under [rocm]" in real_bazel.fails("build", "//:kernels")
    project.manifest('packages = ["a"]\n[rocm]\ncompiler = true')
    assert "is stale" in real_bazel.fails("build", "//:kernels")


def test_the_compilers_packages_download_as_all_others_do(bazel, tool, serve, tmp_path):
    project = Project(bazel, tool, serve)
    project.server.is_like_s3 = True
    debian_like(tool.folder, project.apt)
    project.lock(HEAD.format([], "true"))
    fetch = ["fetch", "--force", "--repo=@@rules_accel++rocm_packages+hub__hip_compiler_amd64"]
    fetch[-1] = fetch[-1].replace("+", "~" if bazel.major < 8 else "+")

    # These packages hold no compiler, which only what has downloaded them can tell.
    assert "clang" in bazel.fails(*fetch, env={"XDG_CACHE_HOME": str(tool.cache)}).partition("error: ")[2]
    assert project.server.paths == []
    bazel.repository_cache = tmp_path / "empty"
    assert "clang" in bazel.fails(*fetch).partition("error: ")[2]
    assert "/pool/lld-17_1.0%2Bdfsg_amd64.deb" in project.server.paths


def test_two_files_for_one_part_of_the_compiler_must_be_equal(bazel, tool, serve):
    project = Project(bazel, tool, serve)
    debian_like(tool.folder, project.apt)
    files = {f"usr/lib/{folder}/amdgcn/bitcode/ockl.bc": folder for folder in ("one", "other")}
    project.apt.add("rocm-device-libs-17", "2", files=files)
    project.lock(HEAD.format([], "true"))
    repository = "@@rules_accel++rocm_packages+hub__hip_compiler_amd64".replace("+", "~" if bazel.major < 8 else "+")
    message = bazel.fails("fetch", f"--repo={repository}")
    assert "either of two files" in message and all(path in message for path in files)
