"""Declares the repositories of one lock: its packages, the hub, and the exposed names."""

load(":archive.bzl", "locked_package", "simple_repository")
load(":hip_compiler.bzl", "declare_hip_compilers")
load(":lock_file.bzl", "read_lock")
load(":locked_wheels.bzl", "declare_locked_wheels")
load(":run.bzl", "reproducible", "run_tool", "tool_path")
load(":sdk.bzl", "declare_sdk_folders")

visibility("public")

_REPOSITORIES = {
    "platforms": Label("@platforms//:x"),
    "rules_accel": Label("//:x"),
    "rules_cc": Label("@rules_cc//:x"),
    "rules_python": Label("@rules_python//:x"),
}

# A WORKSPACE file cannot read a lock, but it can load this from the hub.
_PACKAGES_BZL = """load("{bzl}", "declare_packages")

def install_packages():
    declare_packages({name}, {lock})
"""

def repository_name(package):
    """A package's name as Bazel accepts it for a repository. Mirrors src/bazel/mod.rs."""
    return package.replace("+", "-p-")

def _describe(rctx, label):
    path = rctx.path(label)
    rctx.watch(path)
    return {
        "path": str(path),
        "shown": (label.package + "/" + label.name).lstrip("/"),
        "in_main_repository": not label.workspace_name,
    }

def _hub_impl(rctx):
    lock = read_lock(rctx, rctx.attr.lock)

    # With no lock, the user is about to run `:lock`, so a build from source makes only that binary.
    tool_path(rctx, with_lock = not lock)
    run_tool(rctx, "hub", with_lock = not lock, request = {
        "labels": {
            "hub": rctx.attr.hub,
            "canonical_hub": rctx.name,
        } | {name: str(label).removesuffix("//:x") for name, label in _REPOSITORIES.items()},
        "manifest": _describe(rctx, rctx.attr.manifest) if rctx.attr.manifest else None,
        "lock": _describe(rctx, rctx.attr.lock),
        "expose": rctx.attr.expose,
    })
    text = _PACKAGES_BZL.format(bzl = Label(":hub.bzl"), name = repr(rctx.attr.hub), lock = repr(lock))
    rctx.file("packages.bzl", text, executable = False, legacy_utf8 = False)
    return reproducible(rctx)

_hub = repository_rule(
    implementation = _hub_impl,
    attrs = {
        "expose": attr.string_list(),
        "hub": attr.string(doc = "The name that users know this repository by.", mandatory = True),
        "lock": attr.label(mandatory = True),
        "manifest": attr.label(),
    },
)

def _gpu_targets(manifest):
    """The GPU targets in the table of whichever SDK the manifest has."""
    lists = [table.get("gfx") for table in manifest.values() if type(table) == "dict"]
    return [target for targets in lists if type(targets) == "list" for target in targets]

def _unpacked(lock):
    """The entries that get a repository of their files: debs, archives, and wheels that supply the runtime."""
    wheels = [wheel | {"arch": arch} for wheel in lock.get("wheels", []) if wheel.get("root") for arch in wheel["serves"]]
    return lock["packages"] + lock.get("archives", []) + wheels

def declare_packages(name, lock):
    """Declares one lazily fetched repository for each package of a decoded lock.

    Args:
        name: The hub's name.
        lock: What `read_lock` gave. The hub explains a lock that is missing or unreadable.
    """
    if not lock:
        return
    declare_locked_wheels(name, lock)
    declare_hip_compilers(name, lock)
    declare_sdk_folders(name, {package["arch"]: None for package in _unpacked(lock)})
    manifest = lock.get("manifest") or {}
    for package in {(package["name"], package["arch"]): package for package in _unpacked(lock)}.values():
        # A wheel's own table is about the installed wheel, which the hub handles.
        table = {} if "filename" in package else manifest.get("package", {}).get(package.get("table", package["name"]), {})

        # The edits stay in the hub, so that changing one unpacks nothing.
        declared = table | {"patchelf": {key: {"src": value["src"]} for key, value in table.get("patchelf", {}).items()}}
        contents = package.get("contents", {"per_gpu": True})
        embeds_code = any([library.get("gpus") for library in contents.get("libraries", [])])
        prune = embeds_code and bool(_gpu_targets(manifest)) and manifest.get("runtime", {}).get("prune") != False
        locked_package(
            name = "{}_{}_{}".format(name, repository_name(package["name"]), package["arch"]),
            package = package["name"],
            urls = package["urls"],
            sha256 = package["sha256"],
            strip_prefix = package.get("strip_prefix", ""),
            prefix_may_be_absent = "strip_prefix" not in table,
            gfx = _gpu_targets(manifest) if prune or contents.get("per_gpu") else [],
            prune = prune,
            declared = json.encode(declared),
            data_rules = json.encode(manifest.get("runtime", {}).get("data", [])),
        )

def declare_hub(name, manifest, lock, expose):
    """Declares the hub and the exposed packages. They exist even when the lock does not.

    Args:
        name: The hub's name.
        manifest: The manifest's label, or None.
        lock: The lock's label.
        expose: The names of packages that get a repository under their bare name.
    """
    _hub(name = name, hub = name, manifest = manifest, lock = lock, expose = expose)
    for package in expose:
        simple_repository(name = repository_name(package), build_file = "@{}//:_exposed/{}.bazel".format(name, package))
