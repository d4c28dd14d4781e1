"""What the lookup for accel-repo says when it cannot have the tool. examples/hip/run.sh builds it for real."""

import os
import shutil

TOOL = "@rules_accel//:accel-repo"


def test_a_relative_override_is_refused(bazel9):
    bazel9.module()
    error = bazel9.fails("build", TOOL, "--repo_env=ACCEL_REPO_TOOL=target/debug/accel-repo")
    assert "not the absolute path of a file" in error


def test_a_build_from_source_names_what_it_lacks_and_runs_once(bazel, tmp_path):
    bazel.module()
    folder, log = tmp_path / "bin", tmp_path / "log"
    folder.mkdir()
    variables = {"ACCEL_REPO_TOOL": "", "PATH": folder, "CARGO_HOME": tmp_path, "CC": "", "XDG_CACHE_HOME": tmp_path}
    flags = [f"--repo_env={name}={value}" for name, value in variables.items()]
    assert "found no `cargo`" in bazel.fails("fetch", TOOL, *flags)

    # A stand-in for Cargo, which installs a script under the root that it is given.
    (folder / "cargo").write_text(f"""#!/bin/sh
        PATH={os.defpath}; echo "$@" >>{log}; test -f crate/src/main.rs || exit 1
        until [ "$1" = --root ]; do shift; done
        mkdir -p "$2/bin" && printf '#!/bin/sh\\necho built\\n' >"$2/bin/accel-repo"
    """)
    (folder / "cargo").chmod(0o755)
    assert "found no C compiler `cc`" in bazel.fails("fetch", TOOL, *flags)

    (folder / "cc").symlink_to(shutil.which("cc"))
    assert bazel("run", TOOL, *flags).stdout == "built\n"
    bazel(
        "fetch",
        "--force",
        "--repo=@@rules_accel{0}{0}accel_tool{0}accel_repo_full".format("~+"[bazel.major > 7]),
        *flags,
    )
    (call,) = log.read_text().splitlines()
    assert "--locked" in call
