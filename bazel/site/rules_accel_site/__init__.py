"""Importing this connects the process to the runtimes and the wheels that Bazel has put on `sys.path`.

Every start of a program pays for it, so it imports as little as it can.
"""

import os
import sys

# These mirror bazel/private/python_folders.bzl.
WHEEL_SUFFIX = "_unpacked_wheel"
POINTER_SUFFIX = "_accel_runtime"

SEARCH_PATH = "LD_LIBRARY_PATH"
# The id of a process that has started again. It must not do so twice, even if the loader has removed the search path.
RESTARTED = "RULES_ACCEL_RESTARTED"


def import_hidden(name: str, file: str) -> None:
    """Replaces one of our modules with the one that it hides, if there is any."""
    # This is the class of `importlib.machinery`, which would take 2 ms to import.
    from _frozen_importlib_external import PathFinder

    folder = os.path.dirname(os.path.abspath(file))
    places = [index for index, entry in enumerate(sys.path) if os.path.abspath(entry) == folder]
    spec = PathFinder.find_spec(name, sys.path[places[-1] + 1 :]) if places else None
    if spec and spec.loader:
        module = sys.modules[name] = type(sys)(name)
        module.__spec__, module.__loader__, module.__file__ = spec, spec.loader, spec.origin
        if spec.submodule_search_locations:
            module.__path__ = spec.submodule_search_locations
        spec.loader.exec_module(module)


def _start() -> None:
    pointers = [entry for entry in sys.path if entry.endswith(POINTER_SUFFIX) and os.path.isdir(entry)]
    has_restarted = os.environ.pop(RESTARTED, "") == str(os.getpid())
    if pointers and not (has_restarted and SEARCH_PATH in os.environ):
        from . import runtime

        runtime.connect(pointers, has_restarted)
    folders = [entry for entry in sys.path if entry.endswith(WHEEL_SUFFIX) and os.path.isdir(entry)]
    if folders:
        from . import wheels

        wheels.install(folders, [folder for folder in folders if f"{folder}.runtime{POINTER_SUFFIX}" in pointers])


_start()
