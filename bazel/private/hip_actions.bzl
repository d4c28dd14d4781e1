"""The actions that run the HIP compiler. accel-repo starts it, and checks what it read."""

load(":toolchain.bzl", "request_action")

visibility("//...")

HIP_TOOLCHAIN_TYPE = Label("//bazel:hip_toolchain_type")

# How an object's name ends if its device code awaits a device link.
RELOCATABLE = ".rdc.o"

def _run(ctx, toolchain, kind, request, flags, inputs, outputs, **action):
    request_action(
        ctx,
        kind,
        request | {"host": toolchain.host, "out": outputs[0]},
        command = [ctx.actions.args().add(toolchain.compiler.clang), flags],
        inputs = depset([toolchain.host], transitive = [toolchain.compiler.files, inputs]),
        outputs = outputs,
        env = toolchain.compiler.env,
        toolchain = HIP_TOOLCHAIN_TYPE,
        **action
    )

def _flags(ctx, toolchain, gfx):
    flags = ctx.actions.args()
    flags.use_param_file("@%s")
    flags.add_all(toolchain.compiler.flags)
    flags.add_all(gfx, format_each = "--offload-arch=%s")
    flags.add_all(toolchain.host_flags)
    return flags

def _output(ctx, name):
    return ctx.actions.declare_file("_hip/{}/{}".format(ctx.label.name, name))

def compile_sources(ctx, toolchain, srcs, context, further_inputs, gfx, copts, relocatable):
    """Registers one action for each source.

    Args:
        ctx: The context of a HIP rule.
        toolchain: The HIP toolchain.
        srcs: The files to compile.
        context: The `CompilationContext` of the target and its dependencies.
        further_inputs: Files that `copts` name.
        gfx: The GPU targets.
        copts: The target's own flags.
        relocatable: Whether to leave the device code for `link_device_code`.

    Returns:
        The objects, which are position-independent.
    """
    if not srcs:
        return []
    headers = depset(further_inputs, transitive = [context.headers, toolchain.host_headers])
    declared = _output(ctx, "declared-headers.txt")
    ctx.actions.write(declared, ctx.actions.args().set_param_file_format("multiline").add_all(headers))
    objects = []
    for src in srcs:
        name = "objects/" + src.short_path.replace("../", "external/", 1)
        out = _output(ctx, name + (RELOCATABLE if relocatable else ".o"))
        unused = _output(ctx, name + ".unused.txt")
        flags = _flags(ctx, toolchain, gfx)
        flags.add_all(context.defines, format_each = "-D%s")
        flags.add_all(context.quote_includes, before_each = "-iquote")
        flags.add_all(context.includes, format_each = "-I%s")
        flags.add_all(context.system_includes, before_each = "-isystem")
        flags.add_all(getattr(context, "external_includes", []), before_each = "-isystem")
        flags.add_all(["-fPIC"] + (["-fgpu-rdc"] if relocatable else []) + copts)
        request = {
            "declared": declared,
            "label": ctx.label,
            "relocatable": relocatable,
            "resource_headers": toolchain.compiler.resource_headers,
            "src": src,
            # Unlike `path`, this is the same in every configuration and checkout.
            "unit": out.short_path,
            "unused": unused,
        }
        _run(
            ctx,
            toolchain,
            "hip_compile",
            request,
            flags,
            depset([src, declared], transitive = [headers]),
            [out, unused],
            unused_inputs_list = unused,
            mnemonic = "HipCompile",
            progress_message = "Compiling {} for {}".format(src.short_path, ", ".join(gfx)),
        )
        objects.append(out)
    return objects

def link_device_code(ctx, toolchain, objects, gfx, copts, further_inputs, out = None):
    """Links the device code of relocatable objects into one fatbin.

    Args:
        ctx: The context of a HIP rule.
        toolchain: The HIP toolchain.
        objects: Relocatable objects.
        gfx: The GPU targets.
        copts: The target's own flags, which matter here since this step generates the machine code.
        further_inputs: Files that `copts` name.
        out: Where to write the bare fatbin. Without it, the fatbin goes in a host object.

    Returns:
        The file that it writes.
    """
    request = {
        "embed": not out,
        "gfx": gfx,
        "label": ctx.label,
        "objects": [{"owner": file.owner, "path": file} for file in objects],
    }
    out = out or _output(ctx, "device-link.o")
    _run(
        ctx,
        toolchain,
        "hip_link",
        request,
        _flags(ctx, toolchain, gfx).add_all(copts),
        depset(objects + further_inputs),
        [out],
        mnemonic = "HipDeviceLink",
        progress_message = "Linking the device code of %{label}",
    )
    return out
