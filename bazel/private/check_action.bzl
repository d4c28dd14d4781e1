"""The action that checks a runtime, a part of one, or wheels that use one."""

load(":toolchain.bzl", "request_action")

visibility("//...")

def check_action(ctx, runtime, is_part = False, wheels = None):
    """Registers the check. As a validation it runs whenever a build depends on the target, and delays no other action.

    Args:
        ctx: The context of a rule that has the toolchain.
        runtime: A `RuntimeInfo`.
        is_part: Whether `runtime` is only one library's or program's share of its folder.
        wheels: The folder of installed wheels, if those are what to check.

    Returns:
        The report, for the output group `_validation`.
    """
    report = ctx.actions.declare_file(ctx.label.name + ".check.txt")
    if wheels:
        subject = {"wheels": {"folder": wheels, "runtime": runtime.path}}
    else:
        subject = {"part": runtime.files} if is_part else {"runtime": runtime.path}
    request_action(
        ctx,
        "check",
        {"arch": runtime.arch, "hub": runtime.hub, "lock": runtime.lock, "out": report, "subject": subject},
        inputs = runtime.files.values() + [runtime.lock] + ([wheels] if wheels else []),
        outputs = [report],
        progress_message = "Checking that %{label} is complete",
    )
    return report
