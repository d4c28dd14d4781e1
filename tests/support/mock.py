"""A hub's launchers, and what they report."""

import re
import subprocess


def launcher(bazel, name, hub="rocm"):
    """Builds one of a hub's launchers, and returns its script."""
    (script,) = bazel.files(f"@{hub}//:{name}")
    return script


def started(*argv, status=0, **options):
    """Everything that a command printed."""
    options = {"env": {"PATH": "/usr/bin:/bin"}, "cwd": "/", "timeout": 1500} | options
    result = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False, **options)
    assert status is None or result.returncode == status, result.stdout
    return result.stdout


def dispatched(report):
    """How often the mock saw each kernel, by its GPU and name."""
    found = re.findall(r"^ *(\d+) on GPU \d+ \((\w+)\): (\S+)$", report, re.MULTILINE)
    return {(gpu, name): int(times) for times, gpu, name in found}


def results(table):
    """The smoke test's result for each library, call and GPU: `ok`, `FAILED` or `not tried`."""
    rows = re.findall(r"^(\w+) +([\w-]+) +(gfx\w+) +(ok|FAILED|not tried)", table, re.MULTILINE)
    return {(library, call, gpu): result for library, call, gpu, result in rows}
