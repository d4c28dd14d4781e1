"""What some tests need and a machine may lack. They skip without it, unless RULES_ACCEL_STRICT names it."""

import functools
import os
import subprocess

import pytest

KINDS = ("data", "namespaces")


def lacking(kind, reason):
    strict = os.environ.get("RULES_ACCEL_STRICT", "").split()
    assert {kind, *strict} <= set(KINDS), f"RULES_ACCEL_STRICT takes any of {KINDS}"
    (pytest.fail if kind in strict else pytest.skip)(reason)


@functools.cache
def _can_mount():
    probe = ["unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "none", "/tmp"]
    return subprocess.run(probe, capture_output=True, check=False).returncode == 0


def need_namespaces():
    if not _can_mount():
        lacking("namespaces", "needs user and mount namespaces of its own")
