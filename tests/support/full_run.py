"""The full run, which adds the tests and inputs that take too long for CI."""

import os

import pytest

FULL = bool(os.environ.get("RULES_ACCEL_FULL"))
slow = pytest.mark.skipif(not FULL, reason="slow; set RULES_ACCEL_FULL=1")
