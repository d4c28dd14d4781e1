"""Chooses the GPUs that a HIP target is compiled for."""

visibility("//...")

GfxInfo = provider(doc = "The value of the `gfx` flag.", fields = {"targets": "GPU targets; empty if the flag is not set."})

def _gfx_flag_impl(ctx):
    return [GfxInfo(targets = [target.strip() for target in ctx.build_setting_value if target.strip()])]

gfx_flag = rule(implementation = _gfx_flag_impl, build_setting = config.string_list(flag = True))

GFX_FLAG = {"_gfx": attr.label(default = Label("//bazel:gfx"), providers = [GfxInfo])}

def flagged_gfx(ctx):
    """The flag's targets, for a rule that has the attributes `GFX_FLAG`."""
    return ctx.attr._gfx[GfxInfo].targets

_FEATURES = ["sramecc+", "sramecc-", "xnack+", "xnack-"]

def choose_gfx(ctx, hip, further):
    """The targets of the attribute, else of the flag, else of the manifest.

    Args:
        ctx: The context of a HIP rule.
        hip: The `HipToolchainInfo`.
        further: Targets that `--offload-arch` in the flags adds to those.

    Returns:
        Targets that the compiler knows, sorted and each in one spelling, such as `gfx90a:sramecc+:xnack-`.
    """
    sources = [
        ("its `gfx` attribute", ctx.attr.gfx),
        ("--@rules_accel//bazel:gfx", flagged_gfx(ctx)),
        ("the manifest's `gfx`", hip.gfx),
    ]
    given = [source for source in sources if source[1]][:1] + ([("--offload-arch", further)] if further else [])
    if not given:
        fail("\n\n{} has no GPU to compile for.\n\nhint: set `gfx` under [rocm] in the manifest, ".format(ctx.label) +
             "or pass --@rules_accel//bazel:gfx=gfx942, or give the target a `gfx` attribute\n")
    chosen, first_of = {}, {}
    for origin, target in [(origin, target) for origin, targets in given for target in targets]:
        words = target.lower().split(":")
        processor, features = words[0], sorted(words[1:])
        if hip.known_gfx and processor not in hip.known_gfx:
            fail("\n\n{} is to be compiled for `{}`, from {}, but the locked compiler ({}) does not know that GPU.".format(
                ctx.label,
                target,
                origin,
                hip.version,
            ) + "\n\nhint: lock a release that does, or choose among {}\n".format(", ".join(hip.known_gfx)))
        if [feature for feature in features if feature not in _FEATURES]:
            fail("\n\n{} is to be compiled for `{}`, from {}, which names an unknown feature.".format(ctx.label, target, origin) +
                 "\n\nhint: after `{}:` write one of {}\n".format(processor, ", ".join(_FEATURES)))
        names = [feature[:-1] for feature in features]
        first, first_names = first_of.setdefault(processor, (target, names))
        if names != first_names:
            fail("\n\n{} is to be compiled for `{}` and `{}`, and one GPU would match both.".format(ctx.label, first, target) +
                 "\n\nhint: name the same features in each target of one processor\n")
        chosen[":".join([processor] + features)] = None
    return sorted(chosen)
