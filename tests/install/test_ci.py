"""The recipes of docs/guides/ci.md, with the release archive."""

import json
import re
import shutil

from support.docs import snippet, steps
from support.user import USED


def make_stale(project):
    manifest = project.root / "accel.toml"
    manifest.write_text(manifest.read_text().replace('["answer"]', '["answer", "base"]'))


def follow(recipe, project, release):
    """All but the last line fetch what is used and no more; the last needs no server."""
    *fetch, build = recipe.splitlines()
    project.lock()
    project("\n".join(fetch))
    assert sorted(project.server.paths) == USED
    assert {path for path in release.server.paths if "accel-repo" in path} <= {f"/accel-repo-{release.host}"}
    project.server.stop()
    assert "1 test passes" in project(build)
    make_stale(project)
    assert "bazel run @rocm//:lock" in project("\n".join(fetch), ok=False)


def test_fetch_then_build_offline(bazel, user, release):
    follow(snippet("guides/ci.md", "bazel fetch"), user(bazel), release)


def test_sync_then_build_offline_with_a_workspace_file(bazel7, user, release):
    project = user(bazel7)
    (project.root / "MODULE.bazel").unlink()
    project.append(".bazelrc", "build --config=workspace\nsync --config=workspace\n")
    project.append("WORKSPACE", snippet("guides/install.md", "workspace.bzl", release.placeholders))
    project("bazel run @rocm//:lock")
    follow(snippet("guides/ci.md", "bazel sync"), project, release)


def test_a_second_checkout_needs_no_server_and_runs_no_action(bazel, new_bazel, user, release, tmp_path):
    first, second = user(new_bazel(bazel.version)), user(bazel)
    first.append(".bazelrc", f"build --disk_cache={tmp_path}/actions --incompatible_strict_action_env\n")
    first.lock()
    first("bazel test //...")
    first(snippet("guides/ci.md", "bazel vendor") + "bazel clean --expunge")
    assert sorted(first.server.paths) == USED
    first.server.stop()
    release.server.requests.clear()
    shutil.copytree(first.root, second.root, symlinks=True, dirs_exist_ok=True)
    shutil.rmtree(first.root / "vendor")
    second.append(".bazelrc", f"common --repository_cache={bazel.repository_cache}\n")
    second(f"bazel clean && bazel test --execution_log_json_file={tmp_path}/log //...")
    assert not release.server.requests
    log = (tmp_path / "log").read_text()
    assert "Accel" in log and set(re.findall(r'"runner": "(.*)"', log)) == {"disk cache hit"}

    if bazel.major >= 9:
        # The first checkout's contents cache serves as well as its vendor folder.
        shutil.rmtree(second.root / "vendor")
        bazel.write(".bazelrc", f"common --repository_cache={bazel.repository_cache}\n")
        second(f"bazel clean && bazel test --repo_contents_cache={first.bazel.repository_cache}/contents //...")


def test_the_example_workflows_and_the_sbom(bazel9, user, tmp_path):
    project = user(bazel9)
    project.lock()
    project.program("gh", f'echo "$@" >> {tmp_path}/gh; [[ $2 != list ]] || cat {tmp_path}/open')
    project(f"git init -q --bare {tmp_path}/origin && git init -q && git remote add origin {tmp_path}/origin")
    project("git add accel.* && git -c user.name=t -c user.email=t@example.test commit -qm t")
    (tmp_path / "open").touch()

    def update():
        (tmp_path / "gh").write_text("")
        for step in steps("examples/ci/update-lock.yml"):
            project(step, RUNNER_TEMP=tmp_path)
        return (tmp_path / "gh").read_text()

    assert update() == ""
    project.apt.add("unused", "2.0").publish()
    assert "pr create" in update()
    assert re.search(r"\|.*unused.*1\.0.*2\.0", (tmp_path / "body.md").read_text())
    (tmp_path / "open").write_text("7\n")
    project.apt.add("unused", "3.0").publish()
    assert "pr edit 7" in update()
    assert '"3.0"' in project(f"git -C {tmp_path}/origin show update-accel-lock:accel.lock.json")

    project.server.requests.clear()
    fetch, test = steps("examples/ci/build.yml")
    assert "1 test passes" in project(fetch + test, HOME=tmp_path)
    assert len(list(tmp_path.glob(".cache/bazel-downloads/content_addressable/sha256/*/file"))) >= len(USED)

    project(snippet("guides/ci.md", "sbom"))
    components = json.loads((project.root / "accel.cdx.json").read_text())["components"]
    assert [component["name"] for component in components] == ["answer", "base", "unused"]
