"""Fixtures' building blocks: generated packages, loopback servers and real Bazel."""
