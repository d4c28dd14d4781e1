"""The check as a build's validation."""

from support.project import USR_LIB, Project, installed

ALLOW = """packages = ["a"]
[runtime]
allow = [
  { kind = "missing-library", file = "liba.so.1", need = "libgone.so.1", reason = "The image has it." },
  { kind = "missing-symbol", file = "libtypo.so.1", reason = "It is never called." },
]
"""


def test_a_finding_names_its_remedy_and_can_be_allowed(bazel, tool, serve):
    project = Project(bazel, tool, serve)
    project.apt.add("a", files=installed(USR_LIB, "liba.so.1", needed=["libgone.so.1"]))
    project.lock('packages = ["a"]')
    error = bazel.fails("build", "@hub//:runtime")
    assert "`bazel run @hub//:add -- --for bazel-out/" in error and "`missing-library`" in error
    project.lock(ALLOW)
    warnings = [line for line in bazel("build", "@hub//:runtime").stderr.splitlines() if "matches nothing" in line]
    assert len(warnings) == 1 and "libtypo.so.1" in warnings[0]
