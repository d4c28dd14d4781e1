"""`[[wheel]]` tables through `accel-repo lock`."""

import html
import json
import urllib.parse

import pytest

from support.debs import AptRepository, sha256
from wheels.builders import LINUX, pair, plugin, wheel, wheelhouse, write_all


def app(version, tags="py3-none-any"):
    return wheel(f"my_app-{version}-{tags}.whl")


def native(version, *abis, platform=LINUX):
    return {k: v for abi in abis for k, v in app(version, f"{abi.rstrip('t')}-{abi}-{platform}").items()}


class Index:
    """A package index with the one project `my-app`."""

    def __init__(self, server, folder, style):
        self.server, self.folder, self.style, self.files = server, folder, style, {}
        self.url = f"{server.url}/simple"

    def add(self, files, hashes=True, **notes):
        write_all(self.folder / "files", files)
        for name, content in files.items():
            entry = {"filename": name, "url": f"../../files/{urllib.parse.quote(name)}", "hashes": {}}
            entry["hashes"] = {"sha256": sha256(content)} if hashes else {"md5": "0" * 32}
            self.files[name] = entry | {key.replace("_", "-"): value for key, value in notes.items()}
        page = json.dumps({"meta": {"api-version": "1.1"}, "files": list(self.files.values())})
        if self.style == "html":
            page = "<!DOCTYPE html>\n" + "".join(map(self.anchor, self.files.values()))
        write_all(self.folder / "simple/my-app", {"index.html": page.encode()})

    def anchor(self, entry):
        ((algorithm, digest),) = entry["hashes"].items()
        notes = [f'data-{key}="{html.escape(entry[key])}"' for key in ("yanked", "requires-python") if key in entry]
        return f'<a href="{entry["url"]}#{algorithm}={digest}" {" ".join(notes)}>{entry["filename"]}</a><br>\n'


@pytest.fixture(params=["html", "json"])
def index(request, serve, tmp_path):
    return Index(serve(tmp_path / "www"), tmp_path / "www", request.param)


class Locker:
    def __init__(self, tool):
        self.tool, self.path = tool, tool.folder / "accel.lock.json"

    def run(self, tables, args, status, head="", token=""):
        keys = ("".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items()) for table in tables)
        (self.tool.folder / "accel.toml").write_text(head + "".join(f"\n[[wheel]]\n{text}" for text in keys))
        self.stderr = self.tool("lock", *args, status=status, env={"GITHUB_TOKEN": token}).stderr
        return self.stderr

    def __call__(self, *tables, args=(), **options):
        """The names of the locked files. Their entries are kept in `wheels`."""
        self.run(tables, args, 0, **options)
        self.wheels = json.loads(self.path.read_text())["wheels"]
        return [entry["filename"] for entry in self.wheels]

    def fails(self, *tables, **options):
        return self.run(tables, (), 1, **options)


@pytest.fixture
def lock(tool):
    return Locker(tool)


def on(index, **keys):
    return {"name": "My_App", "index": index.url} | keys


def test_takes_the_highest_version_that_serves_every_python_and_arch(lock, index):
    x86, arm = native("1.9+x", "cp311", "cp313t"), app("1.9+x", "py3-none-manylinux2014_aarch64")
    index.add(x86 | arm | native("1.10", "cp311", "cp313t") | native("1.9+x", "cp313") | app("1.2") | app("2.0rc1"))
    lock(on(index, python=["3.13-ft", "3.11.4"]), head='arches = ["amd64", "arm64"]')
    assert [(entry["filename"], entry["serves"]) for entry in lock.wheels] == list(
        zip(x86 | arm, [{"amd64": ["3.11"]}, {"amd64": ["3.13-ft"]}, {"arm64": ["3.11", "3.13-ft"]}], strict=True)
    )
    name = next(iter(x86))
    assert lock.wheels[0]["urls"] == [f"{index.server.url}/files/{name.replace('+', '%2B')}"]
    assert (lock.wheels[0]["name"], lock.wheels[0]["sha256"]) == ("my-app", sha256(x86[name]))
    assert index.server.paths == ["/simple/my-app/"]
    only_x86 = on(index, python=["3.11"], arches=["amd64"])
    assert lock(only_x86, head='arches = ["amd64", "arm64"]', args=["--update"]) == list(native("1.10", "cp311"))


def test_versions_and_prereleases(lock, index):
    index.add(app("1.0") | app("1.0.post1") | app("1.1+local") | app("2.0rc1"))
    for version, taken in [("1.0", "1.0"), ("1.0.*", "1.0.post1"), (">=1, <3", "1.1+local"), (">=1.0a1", "2.0rc1")]:
        assert lock(on(index, version=version), args=["--update"]) == list(app(taken))
    assert lock(on(index, version=">1.5")) == list(app("2.0rc1"))


def test_yanked_files_are_only_for_those_who_name_their_version(lock, index):
    index.add(app("1.0"))
    index.add(app("1.1"), yanked="it <crashes>")
    assert lock(on(index)) == list(app("1.0"))
    assert "my_app-1.1-py3-none-any.whl: yanked" in lock.fails(on(index, version=">1.0"))
    assert lock(on(index, version="1.1")) == list(app("1.1"))
    assert "was yanked: it <crashes>" in lock.stderr


def test_requires_python(lock, index):
    index.add(app("1.0"), requires_python="nonsense")
    index.add(app("2.0"), requires_python=">=3.12.1,<4")
    assert lock(on(index, python=["3.12"])) == list(app("2.0"))
    assert lock(on(index, python=["3.11", "3.12"])) == list(app("1.0"))
    assert "requires Python >=3.12.1, <4" in lock.fails(on(index, python=["3.12.0"], version="2.0"))


def test_hashes_a_file_once_when_the_index_has_no_sha256(lock, index):
    index.add(app("1.0"), hashes=False)
    lock(on(index, python=["3.11", "3.12"]))
    assert [entry["sha256"] for entry in lock.wheels] == list(map(sha256, app("1.0").values()))
    assert len(index.server.paths) == 2


def test_pins_stay_until_they_are_updated(lock, index):
    index.add(native("1.0", "cp311", "cp312"))
    lock(on(index, python=["3.11"]))
    before, (first,) = lock.path.read_bytes(), lock.wheels
    index.add(native("2.0", "cp311", "cp312") | {first["filename"]: b"republished"})
    lock(on(index, python=["3.11"]))
    assert lock.path.read_bytes() == before and len(index.server.paths) == 1

    both = on(index, python=["3.11", "3.12"])
    assert lock(both) == list(native("1.0", "cp311", "cp312"))
    assert lock.wheels[0] == first and "was republished" in lock.stderr
    assert lock(both, args=["--update", "my-app"]) == list(native("2.0", "cp311", "cp312"))


def test_a_pin_lapses_when_its_source_changes(lock, index):
    index.add(app("1.0"))
    lock(on(index))
    lock({"name": "my-app", "index": (index.folder / "simple").as_uri()})
    assert lock.wheels[0]["urls"] == [(index.folder / "files" / next(iter(app("1.0")))).as_uri()]


def test_when_nothing_fits_the_error_lists_the_offers(lock, index):
    index.add(native("1.0", "cp311") | native("2.0", "cp310"))
    error = lock.fails(on(index, python=["3.11", "3.12"]))
    assert "no version has wheels for Python 3.11 on amd64, Python 3.12 on amd64" in error
    assert f"my_app-1.0-cp311-cp311-{LINUX}.whl: serves Python 3.11 on amd64, but its version lacks the rest" in error
    assert f"my_app-2.0-cp310-cp310-{LINUX}.whl: not for Python 3.11; not for Python 3.12" in error
    assert "`python` names none" in lock.fails(on(index))
    assert "the index has no such project" in lock.fails(on(index, name="other"))
    assert not lock.path.exists()


def test_a_long_list_of_other_versions_is_abridged(lock, index):
    index.add({name: b"" for minor in range(50) for name in app(f"1.{minor}")} | native("2.0", "cp310"))
    error = lock.fails(on(index, version="2.0", python=["3.12"]))
    assert "not for Python 3.12\n    50 files of other versions: `1.0`, `1.1`, `1.2`" in error


def jax(github, role, **keys):
    source = {"github": "ROCm/rocm-jax", "github_api_url": github.api_url}
    return {"name": f"jax-rocm7-{role}", "python": ["3.12"]} | source | keys


def test_locks_from_releases_with_one_listing(lock, github):
    github.release("rocm-jax-v0.8.2", pair("0.8.2+rocm7.1.1"))
    github.release("rocm-jax-v0.9.0-rc3", pair("0.9.0+rocm7.2.0") | pair("0.9.0+rocm7.1.1"))
    github.release("rocm-jax-v0.10.0", wheelhouse("wheelhouse", pair("0.10.0")))
    tables = [jax(github, role, version="0.9.0", rocm="7.1") for role in ("plugin", "pjrt")]
    assert lock(*tables) == sorted(pair("0.9.0+rocm7.1.1"))
    assert (len(github.api_calls), github.downloads) == (1, [])
    anonymous = lock.path.read_bytes()
    lock(*tables, args=["--update"], token="good-token")
    assert lock.path.read_bytes() == anonymous
    assert lock(jax(github, "plugin", version="<0.10"), args=["--update"]) == list(plugin("0.8.2+rocm7.1.1"))
    assert lock(jax(github, "plugin", tag="rocm-jax-v0.9.0-rc3")) == list(plugin("0.9.0+rocm7.2.0"))


def test_locks_a_wheel_inside_a_private_zip(lock, github):
    files = wheelhouse("wheelhouse_post5_theRock7.12", pair("0.9.1.post5"))
    github.private = True
    github.release("rocm-jax-v0.9.1", files)
    (name,) = lock(jax(github, "plugin", version="0.9.1.post5"), token="good-token")
    assert lock.wheels[0]["member"] == f"wheelhouse_post5_theRock7.12/{name}"
    assert [lock.wheels[0]["sha256"]] == list(map(sha256, files.values()))


def test_a_later_build_of_the_version_is_suggested(lock, github):
    github.release("rocm-jax-v0.9.1", wheelhouse("wheelhouse_post5", pair("0.9.1.post5")))
    error = lock.fails(jax(github, "plugin", version="0.9.1"))
    assert "0.9.1.post5 is on offer" in error and 'version = "0.9.1.*"' in error
    assert lock(jax(github, "plugin", version="0.9.1.*")) == list(plugin("0.9.1.post5"))


def test_a_plugin_and_a_pjrt_of_different_versions_are_refused(lock, github):
    github.release("rocm-jax-v0.9.1", pair("0.9.1") | plugin("0.9.1.post1"))
    assert "are not a pair" in lock.fails(jax(github, "plugin"), jax(github, "pjrt"))


LOCAL = {"name": "a", "index": "file:///nowhere"}


@pytest.mark.parametrize(
    "tables, expected",
    [
        ([LOCAL | {"name": "a==1"}], "any version under `version`"),
        ([{"name": "a"}], "does not say where the wheel is"),
        ([LOCAL | {"github": "a/b"}], "both `index` and `github`"),
        ([LOCAL | {"tag": "v1"}], "need a repository"),
        ([LOCAL | {"version": "latest"}], "neither a version nor a range"),
        ([LOCAL | {"python": ["312"]}], "not a Python 3 version"),
        ([LOCAL | {"python": ["3.12", "3.12.4"]}], "has 3.12 twice"),
        ([LOCAL | {"arches": ["arm64"]}], "not among the manifest's `arches`"),
        ([LOCAL, LOCAL | {"name": "A"}], "two [[wheel]] tables for `a`"),
    ],
)
def test_mistakes_in_the_manifest(lock, tables, expected):
    assert expected in lock.fails(*tables)


@pytest.mark.parametrize(
    "table, expected",
    [
        ('patchelf.x.src = "a/*.so"', "give the exact path"),
        ('filegroup.x.srcs = [":libs"]', "nor a target that is declared here"),
        ('patchelf.whl.src = "a/x.so"', "the name `whl` is taken"),
        ('strip_prefix = "a"', "only for debs"),
    ],
)
def test_targets_that_a_wheel_cannot_have(lock, table, expected):
    assert expected in lock.fails(LOCAL, head=f"[package.a]\n{table}\n")


def test_a_wheel_may_not_share_a_packages_name(lock, index, tmp_path):
    index.add(app("1.0"))
    source = AptRepository(tmp_path / "apt").add("my-app").publish().source()
    assert "both a package and a wheel" in lock.fails(on(index), head=f'packages = ["my-app"]\n{source}')


def test_a_lock_cannot_name_a_file_outside_its_repository(lock, index, tool):
    index.add(app("1.0"))
    lock(on(index))
    lock.path.write_text(lock.path.read_text().replace('"filename": "', '"filename": "../'))
    assert "its name holds '/'" in tool.fails("lock", "--check")
