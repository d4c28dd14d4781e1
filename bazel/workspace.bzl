"""Macros for WORKSPACE files, on Bazel 7."""

load("//bazel/private:hub.bzl", "declare_hub")
load("//bazel/private:prebuilt.bzl", "PREBUILT")
load("//bazel/private:tool.bzl", "declare_tool_repositories")

def rules_accel_dependencies(name = None, prebuilts = {}):
    """Declares accel-repo and registers its toolchains.

    Args:
        name: Unused.
        prebuilts: Your own copies of the tool: `{platform: {"urls": [...], "sha256": "..."}}`.
    """
    declare_tool_repositories(PREBUILT | prebuilts)
    native.register_toolchains("@accel_repo_toolchains//:all")

def accel_install(name, lock, manifest = None, expose = []):
    """Declares a hub, as the `install` tag does. Then load `install_packages` from `@<name>//:packages.bzl` and call it.

    Args:
        name: The hub's name.
        lock: The lock, which need not exist yet.
        manifest: The manifest.
        expose: Packages to offer as repositories under their bare names.
    """
    declare_hub(name, manifest, lock, expose)
