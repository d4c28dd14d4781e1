"""Those of CONTRIBUTING's rules for the code that its text can show."""

import graphlib
import re

from support.inputs import ROOT

SRC = ROOT / "src"


def layers():
    """Each module's height, from the paragraphs of `mod` lines in lib.rs."""
    groups = [re.findall(r"^mod (\w+);", text, re.MULTILINE) for text in (SRC / "lib.rs").read_text().split("\n\n")]
    return {module: -depth for depth, group in enumerate(groups) for module in group}


def code(path):
    """A file without its comments and its tests."""
    text = "" if path.name == "tests.rs" else path.read_text().split("#[cfg(test)]\nmod tests {")[0]
    return re.sub(r"^\s*//.*", "", text, flags=re.MULTILINE)


def imports(path):
    text = code(path)
    groups = " ".join(re.findall(r"\bcrate::\{([^;]*)\};", text))
    return set(re.findall(r"\bcrate::(\w+)", text) + re.findall(r"(?<![:\w])\w+", groups))


def test_a_module_imports_only_from_the_layers_below_it():
    height, upwards = layers(), []
    assert set(height) == {path.stem for path in SRC.iterdir()} - {"lib", "main"}
    for path in SRC.rglob("*.rs"):
        own = path.relative_to(SRC).parts[0].removesuffix(".rs")
        used = imports(path) & height.keys() - {own} if own in height else set()
        upwards += [f"{path.relative_to(ROOT)} imports {name}" for name in used if height[name] >= height[own]]
    assert not upwards


def files_with(pattern, *modules):
    paths = [path for module in modules or [""] for path in (SRC / module).rglob("*.rs")]
    assert paths
    return sorted(path.relative_to(SRC).as_posix() for path in paths if re.search(pattern, code(path)))


def test_neutral_modules_name_no_vendor_but_as_an_elf_machine():
    neutral = ["lock", "repository", "inspect", "runtime", "wheel", "apt", "archive", "net", "elf"]
    assert files_with(r"(?i)rocm|neuron|therock|radeon|\bamd\b|\baws\b", *neutral) == ["elf/identity.rs"]


def test_only_the_sdk_module_reaches_a_vendors_code():
    assert [path for path in files_with(r"\b(rocm|neuron)::") if not path.startswith("sdk/")] == []


def test_the_check_and_its_model_of_the_loader_have_no_import_circle():
    for folder in ["runtime/check", "runtime/loader"]:
        paths = [path for path in (SRC / folder).glob("*.rs") if path.stem != "mod"]
        used = {path.stem: set(re.findall(r"\bsuper::(\w+)", code(path))) for path in paths}
        assert set().union(*used.values()) <= set(used), "a file imports from mod.rs, which imports it"
        graphlib.TopologicalSorter(used).prepare()


def test_the_model_of_the_loader_knows_no_options_lock_or_findings():
    assert files_with(r"\bcheck::|\b(Options|Lock|Manifest|Finding)\b", "runtime/loader") == []


def test_a_first_fetch_compiles_no_module_that_locks():
    gated = re.findall(r'#\[cfg\(feature = "lock"\)\]\nmod (\w+);', (SRC / "lib.rs").read_text())
    assert gated == ["edit", "inspect", "lock", "repository"]
    # Elsewhere the feature leaves out whole files, so no function has two behaviours.
    assert files_with(r'cfg\(feature = "lock"\)\]\n(?!(pub(\(\w+\))? )?(mod|use) )') == []


def test_only_toml_and_serde_errors_are_told_apart_by_their_words():
    matching = r"(message|error\.to_string\(\))\s*\.(contains|starts_with|ends_with|strip_prefix)\("
    assert files_with(matching) == ["model/manifest/parse.rs"]


def test_origin_is_spelt_out_in_one_place_of_each_language():
    assert files_with(r'"\$ORIGIN') == ["elf/origin.rs"]
    starlark = [path.name for path in (ROOT / "bazel").rglob("*.bzl") if '"$ORIGIN' in path.read_text()]
    assert starlark == ["patchelf.bzl"]


def test_starlark_downloads_and_runs_the_tool_in_one_place():
    texts = {path.name: path.read_text() for path in (ROOT / "bazel").rglob("*.bzl")}
    assert [name for name, text in texts.items() if "ctx.actions.run(" in text] == ["toolchain.bzl"]
    assert [name for name, text in texts.items() if "get_auth(" in text] == ["download.bzl"]


def test_actions_get_every_limit_that_their_code_reads():
    variables = dict(re.findall(r'const (\w+): Limit = limit\(\s*"(\w+)"', (SRC / "limits.rs").read_text()))
    modules = ["archive", "elf", "file", "gpu", "hip", "wheel/install"]
    read = {variable for name, variable in variables.items() if files_with(rf"\b{name}\b", *modules)}
    assert read == set(re.findall(r"ACCEL_REPO_MAX_\w+", (ROOT / "bazel/private/toolchain.bzl").read_text()))
