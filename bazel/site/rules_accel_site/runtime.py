"""Makes the loader, and programs that read the SDK's variable, find a runtime before the host's."""

import os
import sys

from . import RESTARTED, SEARCH_PATH

# This mirrors bazel/private/python_folders.bzl. src/bazel/by_name.rs says what the folder holds.
BY_NAME_SUFFIX = ".by_name"
# This mirrors bazel/private/bundle.bzl.
LIBRARY_FOLDERS = ("lib", "extra/lib")
# A runtime, and the folder that a BUILD file chose in its place. It tells that folder, once absolute, from the host's.
CHOSEN = "RULES_ACCEL_CHOSEN_ROOT"
INTERPRETERS = ("python", "pypy", "platform-python")


def _read(folder: str, name: str) -> str:
    with open(os.path.join(folder, name), "rb") as file:
        return os.fsdecode(file.read())


def _command_line() -> "list[str]":
    """The interpreter's own arguments. There are none where another program embeds it, which must not start again."""
    program = os.path.basename(os.path.realpath("/proc/self/exe"))
    # A hub's `:run` may start the interpreter through the lock's loader, and a root may lack /proc.
    is_hidden = program.startswith("ld-") or program == "exe"
    if not (os.path.basename(sys.executable or "") if is_hidden else program).startswith(INTERPRETERS):
        return []
    if hasattr(sys, "orig_argv"):
        return sys.orig_argv
    return [] if is_hidden else _read("/proc/self", "cmdline").split("\0")[:-1]


def _can_open_forwarders() -> bool:
    """A forwarder is a filter, on which `dlopen` aborts until glibc 2.32."""
    try:
        version = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
        return [int(number) for number in version.split(".")[:2]] >= [2, 32]
    except (OSError, ValueError):
        return True


def _search_folders(runtime: str) -> "list[str]":
    """The folder of a runtime's own libraries, and that of each general one that this machine lacks."""
    # Only the host's own glibc suits its loader, so a folder with another is never searched.
    if not _can_open_forwarders() and not os.path.exists(os.path.join(runtime, "lib/libc.so.6")):
        return list(filter(os.path.isdir, (os.path.join(runtime, name) for name in LIBRARY_FOLDERS)))
    top, triple = runtime + BY_NAME_SUFFIX, os.uname().machine + "-linux-gnu"
    general = os.path.join(top, "general")
    system = [f"{usr}/{lib}/" for usr in ["/usr", ""] for lib in [f"lib/{triple}", "lib64", "lib"]]
    sonames = sorted(os.listdir(general)) if os.path.isdir(general) else []
    lacking = [name for name in sonames if not any(os.path.exists(folder + name) for folder in system)]
    return [top, *(os.path.join(general, name) for name in lacking)]


def _set_root_variables(runtimes: "list[str]") -> None:
    roots = {_read(runtime + BY_NAME_SUFFIX, "root_variable"): runtime for runtime in reversed(runtimes)}
    roots.pop("", None)
    for name, runtime in roots.items():
        given = os.environ.get(name, "")
        # A relative path is one that a BUILD file chose among the runfiles. An absolute one is the host's.
        if os.path.isdir(given) and (not os.path.isabs(given) or os.environ.get(CHOSEN) == f"{runtime}:{given}"):
            os.environ[name] = os.path.abspath(given)
            os.environ[CHOSEN] = f"{runtime}:{os.environ[name]}"
        else:
            os.environ[name] = runtime


def _warn_of_second_copies(runtimes: "list[str]") -> None:
    first: dict[str, tuple[str, str]] = {}
    for runtime in runtimes:
        for name in sorted(os.listdir(runtime + BY_NAME_SUFFIX)):
            path = os.path.join(runtime, "lib", name)
            if ".so." not in name or not os.path.exists(path):
                continue
            home, other = first.setdefault(name.partition(".so.")[0], (runtime, path))
            if home != runtime and not os.path.samefile(path, other):
                _warn(f"this process may load both {other} and {path}; give all its dependencies one runtime")
                return


def _warn(text: str) -> None:
    print("warning:", text, file=sys.stderr, flush=True)


def connect(pointers: "list[str]", has_restarted: bool) -> None:
    """Sets the variables. The loader reads its own only when a process starts, so this starts the process again."""
    found = (os.path.abspath(os.path.join(pointer, _read(pointer, "runtime"))) for pointer in pointers)
    runtimes = list(dict.fromkeys(found))
    _set_root_variables(runtimes)
    ours = [folder for runtime in runtimes for folder in _search_folders(runtime)]
    old = os.environ[SEARCH_PATH].split(":") if os.environ.get(SEARCH_PATH) else []
    if old[: len(ours)] == ours:
        return
    if len(runtimes) > 1 and not has_restarted:
        _warn_of_second_copies(runtimes)
    if any(":" in folder or ";" in folder for folder in ours):
        obstacle = "its path has a `:` or a `;`; move the program"
    else:
        os.environ[SEARCH_PATH] = ":".join(ours + [entry for entry in old if entry not in ours])
        command = _command_line()
        if command and sys.executable and not has_restarted:
            os.execve(sys.executable, [sys.executable, *command[1:]], {**os.environ, RESTARTED: str(os.getpid())})
        obstacle = f"this interpreter is embedded or privileged; start it with {SEARCH_PATH}={':'.join(ours)}"
    _warn(f"the libraries of {runtimes[0]} cannot be found by name, since {obstacle}")
