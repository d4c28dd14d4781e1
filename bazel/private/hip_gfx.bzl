"""Chooses the GPUs that a HIP target is compiled for."""

visibility("//...")

GfxInfo = provider(doc = "The value of the `gfx` flag.", fields = {"targets": "GPU targets; empty if the flag is not set."})

def _gfx_flag_impl(ctx):
    return [GfxInfo(targets = [target.strip() for target in ctx.build_setting_value if target.strip()])]

gfx_flag = rule(implementation = _gfx_flag_impl, build_setting = config.string_list(flag = True))

_FEATURES = ["sramecc+", "sramecc-", "xnack+", "xnack-"]

def choose_gfx(ctx, toolchain):
    """The targets of the attribute, else of the flag, else of the manifest.

    Args:
        ctx: The context of a HIP rule.
        toolchain: The HIP toolchain.

    Returns:
        Targets that the compiler knows, sorted and each in one spelling, such as `gfx90a:sramecc+:xnack-`.
    """
    sources = [
        ("its `gfx` attribute", ctx.attr.gfx),
        ("--@rules_accel//bazel:gfx", ctx.attr._gfx[GfxInfo].targets),
        ("the manifest's `gfx`", toolchain.default_gfx),
    ]
    given = [source for source in sources if source[1]]
    if not given:
        fail("\n\n{} has no GPU to compile for.\n\nhint: set `gfx` under [rocm] in the manifest, ".format(ctx.label) +
             "or pass --@rules_accel//bazel:gfx=gfx942, or give the target a `gfx` attribute\n")
    origin, targets = given[0]
    compiler = toolchain.compiler
    chosen = {}
    for target in targets:
        words = target.lower().split(":")
        processor, features = words[0], sorted(words[1:])
        if compiler.gfx and processor not in compiler.gfx:
            fail("\n\n{} is to be compiled for `{}`, from {}, but the locked compiler (clang {}, HIP {}) does not know that GPU.".format(
                ctx.label,
                target,
                origin,
                compiler.clang_major,
                compiler.hip_version,
            ) + "\n\nhint: lock a release that does, or choose among {}\n".format(", ".join(compiler.gfx)))
        if [feature for feature in features if feature not in _FEATURES]:
            fail("\n\n{} is to be compiled for `{}`, from {}, which names an unknown feature.".format(ctx.label, target, origin) +
                 "\n\nhint: after `{}:` write one of {}\n".format(processor, ", ".join(_FEATURES)))
        chosen[":".join([processor] + features)] = None
    return sorted(chosen)
