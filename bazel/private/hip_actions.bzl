"""The actions that run the HIP compiler. accel-repo starts it, and checks what it read.

A source's host code and its code for each GPU are compiled apart, and a last, short action makes one object of them.
"""

load(":hip_host.bzl", "cc_command", "probe_host")
load(":hip_toolchain_info.bzl", "HIP_TOOLCHAIN_TYPE")
load(":toolchain.bzl", "TOOLCHAIN_TYPE", "request_action")

visibility("//...")

# How an object's name ends if its device code awaits a device link.
RELOCATABLE = ".rdc.o"

def _output(ctx, name, is_directory = False):
    declare = ctx.actions.declare_directory if is_directory else ctx.actions.declare_file
    return declare("_hip/{}/{}".format(ctx.label.name, name))

def new_compilation(ctx, context, local_defines, copts, further_inputs, relocatable):
    """What all the actions of one target share.

    Args:
        ctx: The context of a HIP rule.
        context: The `CompilationContext` of the target and its dependencies.
        local_defines: The macros of this target alone.
        copts: The target's own flags.
        further_inputs: Files that `copts` name.
        relocatable: Whether to leave the device code for `link_device_code`.

    Returns:
        A value for this file's other functions.
    """
    toolchain = ctx.toolchains[HIP_TOOLCHAIN_TYPE]

    # The `files` of a hub's `hip` also have the C++ toolchain's headers, which only some actions read.
    hip = getattr(toolchain, "compiler", toolchain.hip)

    # A hub's toolchain carries the tool, so that the two are for one platform.
    tool_from = HIP_TOOLCHAIN_TYPE if hasattr(toolchain, "tool") else TOOLCHAIN_TYPE
    host, command = getattr(toolchain, "host", None), cc_command(ctx)
    if not host or host.command != command:
        host = probe_host(ctx, hip, command, toolchain = tool_from)

    # clang would read Bazel's quoting otherwise than a shell does, so accel-repo reads this file.
    of_context = ctx.actions.args().set_param_file_format("multiline").use_param_file("--one-flag-a-line=%s")
    of_context.add_all(context.defines, format_each = "-D%s")
    of_context.add_all(context.quote_includes, before_each = "-iquote")
    of_context.add_all(context.includes, format_each = "-I%s")
    of_context.add_all(context.system_includes, before_each = "-isystem")
    of_context.add_all(getattr(context, "external_includes", []), before_each = "-isystem")
    before = [hip.clang.path] + hip.flags + [host.toolchain_flags]
    after = [host.user_flags, "-fPIC"] + (["-fgpu-rdc"] if relocatable else []) + copts
    headers = depset(further_inputs, transitive = [context.headers, host.headers])
    declared = _output(ctx, "declared-headers.txt")
    ctx.actions.write(declared, ctx.actions.args().set_param_file_format("multiline").add_all(headers, expand_directories = False))
    return struct(
        compile = before + [of_context] + ["-D" + define for define in local_defines] + after,
        declared = declared,
        env = hip.env,
        facts = host.facts,
        files = depset(further_inputs, transitive = [hip.files, host.files]),
        headers = headers,
        link = before + after,
        relocatable = relocatable,
        tool_from = tool_from,
    )

def _run(ctx, compilation, kind, request, inputs, outputs, **action):
    request_action(
        ctx,
        kind,
        request | {"out": outputs[0]},
        inputs = depset(transitive = [compilation.files, inputs]),
        outputs = outputs,
        env = compilation.env,
        toolchain = compilation.tool_from,
        **action
    )

def _name(src):
    return src.short_path.replace("../", "external/", 1)

def _unit(ctx, src):
    # Unlike a file's `path`, this is the same in every configuration and checkout.
    return "{} {}".format(ctx.label, src.short_path)

def _compile(ctx, compilation, src, product, gfx, path):
    """`product` is a variant of `Product` in src/hip/compile.rs."""
    path = path.replace(":", "_")
    out, unused = _output(ctx, path, src.is_directory), _output(ctx, "unused/{}.txt".format(path))
    request = {
        "declared": compilation.declared,
        "host": compilation.facts,
        "label": ctx.label,
        "product": product,
        "src": src,
        "unit": _unit(ctx, src),
        "unused": unused,
    }
    _run(
        ctx,
        compilation,
        "hip_compile",
        request,
        depset([src, compilation.declared], transitive = [compilation.headers]),
        [out, unused],
        command = compilation.compile + (["--offload-arch=" + gfx] if gfx else []),
        unused_inputs_list = unused,
        mnemonic = "HipCompile",
        progress_message = "Compiling {} for {}".format(src.short_path, gfx or "the host"),
    )
    return out

def compile_object(ctx, compilation, src, gfx):
    """Compiles a source, or a generated folder of them.

    Args:
        ctx: The context of a HIP rule.
        compilation: What `new_compilation` gave.
        src: The source or the folder.
        gfx: The GPU targets.

    Returns:
        A position-independent object, or a folder of them.
    """
    name = _name(src)
    host = _compile(ctx, compilation, src, "host", None, "parts/{}.host".format(name))
    device = {target: _compile(ctx, compilation, src, "device", target, "parts/{}.{}".format(name, target)) for target in gfx}
    out = _output(ctx, "objects/" + name + (RELOCATABLE if compilation.relocatable else ".o"), src.is_directory)
    _run(
        ctx,
        compilation,
        "hip_combine",
        {"device": device, "host": host, "relocatable": compilation.relocatable, "unit": _unit(ctx, src)},
        depset([host] + device.values()),
        [out],
        command = compilation.link,
        mnemonic = "HipCombine",
        progress_message = "Combining the host and device code of " + src.short_path,
    )
    return out

def compile_assembly(ctx, compilation, src, gfx):
    """Like `compile_object`, but returns the ISA for each GPU."""
    return [_compile(ctx, compilation, src, "assembly", target, "assembly/{}.{}.s".format(_name(src), target)) for target in gfx]

def describe_commands(ctx, compilation, srcs):
    """What a hub's `:compile_commands` builds: the sources' commands, and what an editor must read."""
    out = _output(ctx, "hip-commands.json")
    _run(ctx, compilation, "hip_commands", {"srcs": srcs}, depset(srcs), [out], command = compilation.compile)
    return depset([out] + srcs, transitive = [compilation.headers])

def link_device_code(ctx, compilation, objects, gfx, out = None):
    """Links the device code of relocatable objects into one fatbin.

    Args:
        ctx: The context of a HIP rule.
        compilation: What `new_compilation` gave.
        objects: Objects, folders of them and archives. Those with no relocatable device code are passed over.
        gfx: The GPU targets.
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
        compilation,
        "hip_link",
        request,
        depset(objects),
        [out],
        command = compilation.link,
        mnemonic = "HipDeviceLink",
        progress_message = "Linking the device code of %{label}",
    )
    return out
