"""Finds the wheels as JAX does when it starts. Needs neither JAX nor a GPU."""

import importlib
import importlib.metadata
import unittest


class PluginTest(unittest.TestCase):
    def test_the_plugin_imports(self) -> None:
        self.assertEqual(importlib.import_module("jax_rocm7_plugin.version").__version__, "0.9.1")

    def test_the_pjrt_library_is_there(self) -> None:
        files = importlib.metadata.files("jax-rocm7-pjrt") or []
        (library,) = [file for file in files if file.name == "xla_rocm_plugin.so"]
        with open(str(library.locate()), "rb") as content:
            self.assertEqual(content.read(4), b"\x7fELF")

    def test_jax_can_discover_it(self) -> None:
        plugins = importlib.metadata.entry_points(group="jax_plugins")
        self.assertEqual([plugin.value for plugin in plugins], ["jax_plugins.xla_rocm7"])


if __name__ == "__main__":
    unittest.main()
