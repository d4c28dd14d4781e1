"""Imports the plugin's native modules from the hub's runtime. Needs neither JAX nor a GPU.

Debian's ROCm 7 needs a newer glibc than many machines have, which `--run_under=@rocm//:run` supplies.
"""

import os
import subprocess
import sys
import unittest

MODULES = ["_hybrid", "_linalg", "_prng", "_rnn", "_solver", "_sparse", "_triton", "rocm_plugin_extension"]
SCRIPT = "import jax_rocm7_plugin.{}; print(open('/proc/self/maps').read())"


class ImportTest(unittest.TestCase):
    def test_native_modules_load_from_the_runtime(self) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        for module in MODULES:
            with self.subTest(module):
                command = [sys.executable, "-c", SCRIPT.format(module)]
                mapped = subprocess.check_output(command, env=environment, text=True)
                self.assertIn("/runtime/lib/libamdhip64.so.7", mapped)


if __name__ == "__main__":
    unittest.main()
