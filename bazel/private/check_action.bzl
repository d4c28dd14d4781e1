"""Checks something that is not a whole runtime."""

load(":toolchain.bzl", "request_action")

visibility("//...")

def hub_name(runtime):
    """The name that users know a runtime's hub by. An extension's repository ends in the name that it was given."""
    return runtime.lock.owner.workspace_name.replace("~", "+").rpartition("+")[2]

def check_action(ctx, runtime, wheels = None):
    """Registers the check of a part of a runtime, or of wheels together with their runtime.

    Args:
        ctx: The context of a rule that has the toolchain.
        runtime: A `RuntimeInfo`.
        wheels: The folder of installed wheels, if those are what to check.

    Returns:
        The report, for the output group `_validation`.
    """
    report = ctx.actions.declare_file(ctx.label.name + ".check.txt")
    if wheels:
        subject = {"wheels": {"folder": wheels.path, "runtime": runtime.path}}
    else:
        subject = {"part": {path: file.path for path, file in runtime.files.items()}}
    request = {"arch": runtime.arch, "hub": hub_name(runtime), "lock": runtime.lock.path, "out": report.path, "subject": subject}
    inputs = runtime.files.values() + [runtime.lock] + ([wheels] if wheels else [])
    request_action(ctx, "check_part", request, inputs, report, "Checking that %{label} is complete")
    return report
