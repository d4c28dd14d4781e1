"""Follows docs/guides/shipping.md from layers to an OCI image, and unpacks that."""

import subprocess
import tarfile

from support.docs import snippet
from support.inputs import debian
from support.mock import started
from support.needs import need_namespaces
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


def unpacked(layers, root):
    """Unpacks layers with GNU tar, lowest first."""
    root.mkdir(exist_ok=True)
    for layer in layers:
        subprocess.run(["tar", "-xf", layer, "-C", root], check=True)
    return root


def python_root(root, suite="bookworm"):
    """A root with Debian's Python, a shell and `env`, and none of what ROCm needs besides the base packages."""
    version, ffi = {"bullseye": ("3.9", "libffi7"), "bookworm": ("3.11", "libffi8")}[suite]
    python = (
        "python3-minimal",
        f"python{version}-minimal",
        f"libpython{version}-minimal",
        f"libpython{version}-stdlib",
    )
    others = ("coreutils", "dash", "libexpat1", ffi, "zlib1g")
    for package in debian(suite, *BASE_PACKAGES, *python, *others, deps=False)[1]:
        subprocess.run(["dpkg-deb", "-x", package, root], check=True)
    return root


def on_the_mock(mock, root, *command):
    """Runs `env` with these arguments in a root, on a hub's `:mock_gpu`. Returns all that was printed."""
    need_namespaces()
    script = """
        root=$0 library=$LD_PRELOAD
        exec env -i bwrap --bind "$root" / --proc /proc --dev /dev --ro-bind /sys /sys --tmpfs /tmp \\
          --ro-bind "$library" /mock --bind "$ACCEL_MOCK_GPU" "$ACCEL_MOCK_GPU" \\
          /usr/bin/env LD_PRELOAD=/mock ACCEL_MOCK_GPU="$ACCEL_MOCK_GPU" HSA_ENABLE_SDMA=0 "$@"
    """
    return started(mock, "sh", "-c", script, root, *command)


def contained(root, *argv):
    """A command that sees nothing of the host but a /proc of its own."""
    return ["/usr/bin/unshare", "--map-root-user", "--fork", "--pid", "--mount-proc", f"--root={root}", *argv]


def file_names(path):
    """A tar's members other than folders, in their order."""
    with tarfile.open(path) as tar:
        return [member.name for member in tar if not member.isdir()]
