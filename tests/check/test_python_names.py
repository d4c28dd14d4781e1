"""Which undefined names are Python's. The interpreter that runs the tests is the oracle."""

import subprocess
import sys

import pytest

from support.bundles import findings, put, verdict


def module(path, *names):
    declarations = "".join(f"extern char {name};" for name in names)
    return put(path, f"{declarations} void* used[] = {{{', '.join('&' + name for name in names)}}};")


@pytest.mark.parametrize("name", ["PyArray_API", "PyMyTensor_Type", "_PyMine", "PyLong_Type", "_Py_NoneStruct"])
def test_only_what_python_exports_is_left_to_it(tool, tmp_path, name):
    path = module(tmp_path / "a.so", name)
    opened = subprocess.run([sys.executable, "-c", f"import ctypes; ctypes.CDLL('{path}')"], check=False)
    assert findings(tool, path) == ([] if opened.returncode == 0 else [("a.so", "missing-symbol", name)])


def test_other_interpreters_and_later_releases_are_given_the_benefit(tool, tmp_path):
    module(tmp_path / "a.pypy311-pp73-x86_64-linux-gnu.so", "PyPyLong_Type")
    module(tmp_path / "b.cpython-399-x86_64-linux-gnu.so", "PyFuture_Invention")
    module(tmp_path / "c.so", "PyString_Type", "_Py_NegativeRefcount", "_Py_DecRefShared")
    report = verdict(tool, tmp_path)
    assert report["ok"] and report["host"]["python"]
