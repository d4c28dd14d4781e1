"""Imports between the crate's top-level modules run one way, and only the SDKs' code names a vendor."""

import re

from support.inputs import ROOT

SRC = ROOT / "src"


def layers():
    """Each module's height, from the paragraphs of `mod` lines in lib.rs."""
    groups = [re.findall(r"^pub mod (\w+);", text, re.MULTILINE) for text in (SRC / "lib.rs").read_text().split("\n\n")]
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
        used = imports(path) & height.keys() - {own}
        upwards += [f"{path.relative_to(ROOT)} imports {name}" for name in used if height[name] >= height[own]]
    assert not upwards


def test_neutral_modules_name_no_vendor():
    vendors = re.compile(r"rocm|neuron|therock|radeon|\bamd\b|\baws\b", re.IGNORECASE)
    for module in ["resolve", "runtime", "wheel", "apt", "archive", "net"]:
        assert not [str(path) for path in (SRC / module).rglob("*.rs") if vendors.search(code(path))]


def test_the_feature_gates_one_module():
    gated = [path.relative_to(SRC).as_posix() for path in SRC.rglob("*.rs") if 'feature = "lock"' in code(path)]
    assert sorted(gated) == ["cli/mod.rs", "lib.rs"]
