"""Any fault of one mirror moves on to the next."""

import shutil

import pytest

from support.debs import AptRepository

RELEASE = "dists/stable/Release"
INRELEASE = "dists/stable/InRelease"
INDEX = "dists/stable/main/binary-amd64/Packages.gz"
PAGE = b"<html><body>Please log in</body></html>\n"
QUICK = {"ACCEL_REPO_RETRIES": "0"}


class Mirrors:
    """Two mirrors. The first has a newer snapshot, so a lock shows which one it was made from."""

    def __init__(self, project, serve, key):
        self.project, self.key = project, key
        self.first, self.second = (self.publish(name, version) for name, version in [("one", "2"), ("two", "1")])
        self.servers = [serve(self.first.root), serve(self.second.root)]
        self.urls = [server.url for server in self.servers]

    def publish(self, name, version, **options):
        repository = AptRepository(self.project.tool.folder / name).add("a", version, depends="b").add("b", version)
        repository.publish(**options)
        if self.key:
            self.key.sign(repository)
        return repository

    def lock(self, *urls, **options):
        source = self.first.source('", "'.join(urls or self.urls))
        if self.key:
            (self.project.tool.folder / "key.asc").write_bytes(self.key.public)
            source = source.replace("trusted = true", 'keyring = "key.asc"')
        return self.project.write(["a"], source).lock(**{"env": QUICK} | options)

    def edit(self, path, change):
        self.first.write(path, change((self.first.root / path).read_bytes()))

    def assert_second_is_used(self, said):
        assert any(line.startswith("warning: ") and self.urls[0] in line for line in said.splitlines()), said
        assert self.project.versions == {"a": "1", "b": "1"}


@pytest.fixture
def signed(project, serve, keys):
    return Mirrors(project, serve, keys[0])


@pytest.fixture
def unsigned(project, serve):
    return Mirrors(project, serve, None)


FAULTS = {
    "altered": lambda mirrors: mirrors.edit(INRELEASE, lambda text: text.replace(b"Suite: s", b"Suite: S")),
    "expired": lambda mirrors: mirrors.publish("one", "2", release_fields="Valid-Until: 1 Jan 2020 0:0:0 UTC\n"),
    "cut": lambda mirrors: mirrors.edit(INRELEASE, lambda text: text[:-100]),
    "page": lambda mirrors: mirrors.first.write(INRELEASE, PAGE),
    "unsigned": lambda mirrors: (mirrors.first.root / INRELEASE).unlink(),
    "empty": lambda mirrors: shutil.rmtree(mirrors.first.root / "dists"),
    "forbidden": lambda mirrors: mirrors.servers[0].routes.update({f"/{INRELEASE}": (401, {}, b"")}),
    "down": lambda mirrors: mirrors.servers[0].routes.update({f"/{INRELEASE}": (503, {}, b"")}),
    "old index": lambda mirrors: shutil.copy(mirrors.second.root / INDEX, mirrors.first.root / INDEX),
    "no index": lambda mirrors: (mirrors.first.root / INDEX).unlink(),
    "no packages yet": lambda mirrors: shutil.rmtree(mirrors.first.root / "pool"),
    "damaged package": lambda mirrors: mirrors.first.write("pool/b_2_amd64.deb", PAGE),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_mirror_gives_way_whole(signed, fault):
    FAULTS[fault](signed)
    signed.assert_second_is_used(signed.lock())
    assert signed.project.packages["a"]["urls"] == [f"{url}/pool/a_1_amd64.deb" for url in signed.urls]


def test_a_sound_first_mirror_is_the_only_one_asked(signed):
    assert "warning" not in signed.lock()
    assert signed.project.versions == {"a": "2", "b": "2"} and signed.servers[1].requests == []


def test_another_key_is_a_fault_of_the_mirror(signed, keys):
    keys[1].sign(signed.first)
    signed.assert_second_is_used(signed.lock())


def test_a_signature_comes_from_the_mirror_of_its_release_file(signed, keys):
    for repository in (signed.first, signed.second):
        (repository.root / INRELEASE).unlink()
    release = signed.second.root / RELEASE
    keys[0].run("--local-user", keys[0].name, "--output", f"{release}.gpg", "--detach-sign", release)
    signed.assert_second_is_used(signed.lock())


@pytest.mark.parametrize("end", [b"Components", b"SHA256", b" main/binary", b"ages.gz"])
def test_a_cut_release_file_that_no_signature_guards(unsigned, end):
    unsigned.edit(RELEASE, lambda text: text[: text.index(end)])
    unsigned.assert_second_is_used(unsigned.lock())


def test_an_unverified_index_is_the_last_resort(unsigned):
    (unsigned.first.root / RELEASE).unlink()
    unsigned.assert_second_is_used(unsigned.lock())


def test_when_every_mirror_fails_each_fault_is_named(signed):
    signed.first.write(INRELEASE, PAGE)
    signed.second.write(INDEX, PAGE)
    said = signed.lock(status=1)
    assert all(words in said for words in [*signed.urls, "not one whole signed message", "should be"])


def test_a_package_that_no_mirror_has_is_an_error(signed):
    for repository in (signed.first, signed.second):
        shutil.rmtree(repository.root / "pool")
    assert "there is no such file" in signed.lock(status=1)


def test_a_busy_mirror_is_tried_again_after_the_others(signed):
    def once(_handler):
        del signed.servers[0].routes[f"/{INRELEASE}"]
        return 503, {}, b""

    signed.servers[0].routes[f"/{INRELEASE}"] = once
    signed.second.write(INRELEASE, PAGE)
    signed.lock(env={"ACCEL_REPO_RETRIES": "1"})
    assert signed.project.versions == {"a": "2", "b": "2"}


def test_each_rewrite_of_the_downloader_config_is_a_mirror(signed, tmp_path):
    config = tmp_path / "downloader.cfg"
    config.write_text("".join(f"rewrite apt.test/(.*) {url}/$1\n" for url in signed.urls) + "allow 127.0.0.1\nblock *")
    signed.project.flags = ["--downloader-config", config]
    signed.first.write(INRELEASE, PAGE)
    signed.assert_second_is_used(signed.lock("https://apt.test"))
