"""Careless repositories, given both to apt and to us."""

import hashlib
import os
import subprocess

import pytest

from support.debs import deb, sha256

DEB = deb({"usr/share/a": "a"})
SHA512 = hashlib.sha512(DEB).hexdigest()


def stanza(name="a", **fields):
    usual = {"Version": "1", "Architecture": "amd64", "Filename": "pool/a.deb", "Size": len(DEB), "SHA256": sha256(DEB)}
    return (
        f"Package: {name}\n" + "".join(f"{key}: {value}\n" for key, value in (usual | fields).items() if value) + "\n"
    )


class Repository:
    """One index and its release file, as written by hand."""

    def __init__(self, project, index=None, algorithm="sha256", head="", tail="", components=("main",), files=None):
        self.project, self.root, self.components = project, project.repo.root, components
        index = (index or stanza()).encode()
        listing = f" {hashlib.new(algorithm, index).hexdigest()} {len(index)} main/binary-amd64/Packages\n"
        release = f"Suite: stable\n{head}Date: Thu, 01 Jan 2026 00:00:00 UTC\nComponents: main\n"
        project.repo.write("dists/stable/Release", f"{release}{algorithm.upper()}:\n{listing}{tail}".encode())
        project.repo.write("dists/stable/main/binary-amd64/Packages", index)
        for path, content in ({"pool/a.deb": DEB} | (files or {})).items():
            project.repo.write(path, content)

    def apt_accepts(self):
        folder = self.root.with_name("apt")
        for name in ("lists/partial", "archives/partial", "apt.conf.d", "preferences.d"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        (folder / "sources.list").write_text(f"deb [trusted=yes] copy:{self.root} stable {' '.join(self.components)}\n")
        settings = dict.fromkeys(["Dir::Etc", "Dir::State", "Dir::Cache", "Dir::Log"], folder)
        settings |= {"Dir::State::status": folder / "status", "APT::Architecture": "amd64"}
        settings |= {"APT::Sandbox::User": "root", "Debug::NoLocking": "true"}
        (folder / "apt.conf").write_text("".join(f'{key} "{value}";\n' for key, value in settings.items()))
        script = "apt-get -qq update --error-on=any && apt-get -qq --download-only install a"
        env = os.environ | {"APT_CONFIG": str(folder / "apt.conf")}
        return subprocess.run(script, shell=True, env=env, capture_output=True, check=False).returncode == 0

    def lock(self, url=None, **options):
        source = self.project.repo.source(url).replace("main", " ".join(self.components))
        return self.project.run("a", sources=source, **options)


ACCEPTED = {
    "release with SHA512 alone": ({"algorithm": "sha512"}, ""),
    "index with SHA512 alone": ({"index": stanza(SHA256="", SHA512=SHA512)}, ""),
    "repeated field": ({"index": stanza(Version="2\nVersion: 1")}, "line 3 repeats a field"),
    "stray line": ({"index": stanza(Version="1\nplain words\nSection: libs")}, "line 3 is not a field"),
    "spaces between stanzas": ({"index": stanza("b").strip() + "\n \n" + stanza()}, "blank but not empty"),
    "space before a colon": ({"index": stanza().replace("Version:", "Version :")}, ""),
    "underscore in a version": ({"index": stanza(Version="1.0_1")}, ""),
    "capitals": ({"index": stanza(Depends="b") + stanza("B")}, ""),
    "unit after the size": ({"index": stanza(Size=f"{len(DEB)} bytes")}, "bytes`"),
    "leading slash": ({"index": stanza(Filename="/pool/a.deb")}, ""),
    "detour": ({"index": stanza(Filename="pool/../pool/a.deb")}, ""),
    "variable as an alternative": ({"index": stanza(Depends="b | ${c}") + stanza("b")}, "ignoring `${c}`"),
    "variable in a conflict": ({"index": stanza(Breaks="c (<< ${v})")}, "ignoring `c (<< ${v})`"),
    "variable as a provided name": ({"index": stanza(Provides="${c}")}, "ignoring `${c}`"),
    "bar between provided names": ({"index": stanza(Depends="d") + stanza("b", Provides="c | d")}, ""),
    "old date form": ({"head": "Valid-Until: Fri Jan  1 00:00:00 2100\n"}, ""),
    "stray line in the release": ({"head": "more words\nMy Field: x\n"}, "more words"),
    "short hash of another file": ({"tail": " abc 1 other\n"}, "abc 1 other"),
    "one unknown component": ({"components": ("main", "contirb")}, "no component `contirb`"),
    "page in place of InRelease": ({"files": {"dists/stable/InRelease": b"<html>"}}, "InRelease"),
}


@pytest.mark.parametrize("case", ACCEPTED)
def test_what_apt_accepts_we_accept(project, case):
    options, warning = ACCEPTED[case]
    repository = Repository(project, **options)
    assert repository.apt_accepts()
    warnings = [line for line in repository.lock().splitlines() if line.startswith("warning: ")]
    assert any(warning in line for line in warnings) if warning else not warnings
    assert (project["a"]["sha256"], project["a"]["urls"]) == (sha256(DEB), [f"{repository.root.as_uri()}/pool/a.deb"])


REFUSED = {
    "MD5 alone": ({"index": stanza(SHA256="", MD5sum=hashlib.md5(DEB).hexdigest())}, "cannot be pinned"),
    "wrong SHA512": ({"index": stanza(SHA256="", SHA512="0" * 128)}, SHA512),
    "variable as a dependency": ({"index": stanza(Depends="${misc:Depends}")}, "is not a package relation"),
    "altered index": (
        {"algorithm": "sha512", "files": {"dists/stable/main/binary-amd64/Packages": stanza(Version="2").encode()}},
        "its SHA-512 is",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_apt_refuses_we_refuse(project, case):
    options, message = REFUSED[case]
    repository = Repository(project, **options)
    assert not repository.apt_accepts()
    assert message in repository.lock(status=1)


def test_a_package_known_by_sha512_is_downloaded_once_and_keeps_its_hash(project, serve):
    repository = Repository(project, stanza(SHA256="", SHA512=SHA512))
    server = serve(repository.root)
    repository.lock(server.url)
    assert "unchanged" in repository.lock(server.url)
    assert server.paths.count("/pool/a.deb") == 1

    other = deb({"usr/share/a": "b"})
    Repository(project, stanza(SHA256="", SHA512=hashlib.sha512(other).hexdigest()), files={"pool/a.deb": other})
    assert "republished" in repository.lock(server.url)
    assert project["a"]["sha256"] == sha256(DEB)
    repository.lock(server.url, flags=["--update"])
    assert project["a"]["sha256"] == sha256(other)
