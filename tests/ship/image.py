"""Follows docs/guides/shipping.md from layers to an OCI image, and unpacks that."""

import subprocess
import tarfile

from support.docs import snippet
from support.inputs import debian
from support.user import shell

BASE_PACKAGES = ("libc6", "libgcc-s1", "libstdc++6")


def unpacked_image(workspace, folder):
    """The root folder of an image of Debian's base packages and the layers of `//:layers`."""
    folder.mkdir()
    (folder / "bazel-bin").symlink_to(workspace / "bazel-bin")
    shell("umoci init --layout image && umoci new --image image:app", folder, {})
    for package in debian("bookworm", *BASE_PACKAGES, deps=False)[1]:
        subprocess.run(["dpkg-deb", "-x", package, folder / "base"], check=True)
    shell("tar -cf base.tar -C base . && umoci raw add-layer --image image:app base.tar", folder, {})
    shell(snippet("guides/shipping.md", "umoci raw add-layer"), folder, {})
    shell("umoci unpack --rootless --image image:app unpacked", folder, {})
    root = folder / "unpacked/rootfs"
    for name in ("proc", "tmp"):
        (root / name).mkdir()
    return root


def contained(root, *argv):
    """A command that sees nothing of the host but a /proc of its own."""
    return ["/usr/bin/unshare", "--map-root-user", "--fork", "--pid", "--mount-proc", f"--root={root}", *argv]


def file_names(path):
    """A tar's members other than folders, in their order."""
    with tarfile.open(path) as tar:
        return [member.name for member in tar if not member.isdir()]
