"""Manifests and locks as people save them."""

import json
import shutil
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parent / "format1"
SOURCE = '[[source]]\nurls = ["file:///r"]\nsuite = "s"\n'


@pytest.fixture
def format1(project):
    shutil.copytree(FIXTURES, project.tool.folder, dirs_exist_ok=True)
    return project


def test_format_1_opens_for_ever(format1, tool):
    """Never regenerate these files: they stand for what users have committed."""
    assert "warning" not in format1.lock("--check")
    assert "amdrocm-blas-host7.14 -> amdrocm-runtime7.14 -> libc6" in tool("why", "libc6").stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_line_ends_marks_and_accents_change_nothing(format1, encoding):
    format1.manifest.write_text("# café\n" + format1.manifest.read_text(), encoding, newline="\r\n")
    format1.path.write_text(json.dumps(format1.json, indent="\t"), encoding, newline="\r\n")
    format1.lock("--check")


@pytest.mark.parametrize(
    ("clean", "saved"),
    [
        ('"7.14"', "7.14"),
        ('"7.14"', '" v7.14 "'),
        ('"gfx942"', '"GFX942", "gfx942"'),
        ('"amd64"', '"x86_64"'),
        ('arches = ["amd64"]', ""),
        ('"jammy"', '"22.04"'),
        ('"jammy"', "22.04"),
        ('"jammy"', '"Ubuntu 22.04"'),
        ('distro = "jammy"', ""),
        ('/extras"', '/extras/"'),
        ('"extra (>= 1.0) [amd64]"', '" extra(>=1.0)  [x86_64]"'),
        ('["main", "contrib"]', '["contrib main"]'),
        ('"usr"', '"./usr/"'),
        ("release = ", "\trelease\t=\t"),
    ],
)
def test_another_spelling_leaves_the_lock_fresh(format1, clean, saved):
    text = format1.manifest.read_text()
    assert clean in text
    format1.manifest.write_text(text.replace(clean, saved))
    format1.lock("--check")


def test_7_10_is_not_7_1(format1):
    format1.manifest.write_text(format1.manifest.read_text().replace('"7.14"', "7.10"))
    assert "went from 7.14 to 7.10\n" in format1.fails("--check")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('\npakages = ["a"]', ["line 2", "`pakages`", "did you mean `packages`"]),
        ('[rocm]\n\nrelese = "7.2"', ["line 3", "did you mean `release`"]),
        ('[rocm]\npackages = ["a"]', ["above the first [table]"]),
        ('[[source]]\nurl = "x"', ["did you mean `urls`"]),
        ('[source]\nsuite = "x"', ["[[source]]"]),
        ("[package.amdrocm-base7.14]", ["quote a package name"]),
        ("[rocm]\nrelease = 7.2.2", ["line 2", 'release = "7.2.2"']),
        ("[rocm]\nrelease = 7", ['release = "7"']),
        ('[rocm]\nrelease = "7"', ["two or three numbers"]),
        ('[rocm]\nrelease = "5.7"', ["older than 6.0"]),
        ("[rocm]\nrelease = “7.2”", ["straight quotes"]),
        ('[rocm]\ngfx = "gfx942"', ["takes a list"]),
        ('[rocm]\ngfx = ["gfx9422"]', ["gfx942"]),
        ('[rocm]\nrelease = "7.2"\ndistro = "jamy"', ["`jammy`"]),
        ('[rocm]\nrelease = "7.2"\nsnapshot = "yesterday"', ["2026-10-01"]),
        ("[rocm]\n[neuron]", ["both"]),
        ('[neuron]\ninstance = "inf2"', ["without `release`"]),
        ('arches = ["x86"]', ["`amd64`"]),
        ('packages = ["a>=1"]', ["a (>= 1.2)"]),
        ('packages = ["a"]', ["no source"]),
        ("", ["asks for nothing"]),
        (SOURCE, ["`keyring`", "trusted = true"]),
        (SOURCE + 'trusted = "true"', ["true or false"]),
        (SOURCE + 'trusted = true\nkeyring = "k"', ["remove `trusted`"]),
        (SOURCE + 'keyring = "k"\nfingerprints = ["1A693C5C"]', ["whole key fingerprint"]),
        (SOURCE + 'trusted = true\nstrip_prefix = "../x"', ["../x"]),
        (SOURCE.replace('"s"', '"jammy main"'), ["`components`"]),
        (SOURCE.replace("file:///r", "example.com/r"), ["https://"]),
        ('packages = ["a"]\n' + SOURCE + 'keyring = "k.gpg"', ["k.gpg", "manifest's folder"]),
        ('<<<<<<< HEAD\npackages = ["a"]\n=======\n>>>>>>> other', ["merge-conflict"]),
        ("version: 1\nsources:", ["accel-repo import"]),
    ],
)
def test_a_mistake_gets_a_message_that_names_the_fix(project, internet, text, words):
    project.manifest.write_text(text)
    said = project.fails()
    assert all(word in said for word in words), said


@pytest.mark.parametrize(
    "line",
    [
        'urls = ["https://me:hunter2@example.com"]',
        'urls = ["https://me:hunter2/x@example.com"]',
        'urls = "https://me:hunter2@example.com"',
        'urls = ["https://example.com/?token=hunter2"]',
        'urls = ["https://me:hunter2@example.com]',
        'keyring = "https://example.com/key?token=hunter2"',
        'keyring = ["https://me:hunter2@example.com/key"]',
        'priority = "https://me:hunter2@example.com"',
    ],
)
def test_a_secret_is_refused_and_not_repeated(project, line):
    said = project.write(["a"], f'[[source]]\nsuite = "s"\n{line}').fails("--check")
    assert "not a valid manifest" in said
    assert "no `urls`" not in said
    assert "hunter2" not in said


def test_a_newer_format_says_to_upgrade(format1):
    format1.path.write_text('{"format": 2, "packages": {}}')
    assert "upgrade rules_accel" in format1.fails("--check")
    assert "upgrade rules_accel" in format1.fails()


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("name", "../up"),
        ("name", 'a"); fail("'),
        ("name", "libc6"),
        ("version", "1\x1b[2J"),
        ("arch", "amd64/.."),
        ("sha256", "../" * 21 + "x"),
        ("urls", []),
        ("urls", ["/etc/hostname"]),
        ("depends", ["$(x)"]),
        ("strip_prefix", "../.."),
    ],
)
def test_a_lock_with_a_bad_value_is_refused(format1, key, value):
    lock = format1.json
    lock["packages"][0][key] = value
    format1.path.write_text(json.dumps(lock))
    said = format1.fails("--check")
    assert "damaged" in said
    assert "\x1b" not in said


def test_a_file_that_is_no_lock_is_not_overwritten(format1, internet):
    for content in (format1.bytes[:500], b'{"name": "my-package"}', b"[]"):
        format1.path.write_bytes(content)
        assert "damaged" in format1.fails()


@pytest.mark.parametrize(
    ("words", "variable"),
    [
        (["lock", "--manifest=/dev/zero", "--lock=lock"], ""),
        (["why", "a", "--lock=/dev/zero"], ""),
        (["diff", "/dev/zero", "/dev/zero"], ""),
        (["import", "/dev/zero"], ""),
        (["lock", "--downloader-config=/dev/zero"], ""),
        (["lock", "--manifest=signed.toml"], ""),
        (["lock"], "NETRC"),
        (["lock"], "SSL_CERT_FILE"),
    ],
    ids=str,
)
def test_a_file_without_end_meets_the_limit(project, repo, tool, serve, words, variable):
    url = serve(repo.root).url.replace("http:", "https:" if variable == "SSL_CERT_FILE" else "http:")
    project.write(["a"], repo.add("a").publish().source(url))
    signed = project.manifest.read_text().replace("trusted = true", 'keyring = "/dev/zero"')
    (tool.folder / "signed.toml").write_text(signed)
    env = {"ACCEL_REPO_MAX_FILE_SIZE": "5000"} | ({variable: "/dev/zero"} if variable else {})
    message = tool.fails(*words, env=env)
    assert "more than 5000 bytes" in message and ("PEM" if "SSL" in variable else "MAX_FILE_SIZE higher") in message


@pytest.mark.parametrize("words", [["kernels"], ["add", "--for"]], ids=str)
def test_links_that_multiply_a_folder_meet_the_limit(project, repo, tool, words):
    project.write([], repo.publish().source())
    for depth in range(30):
        (tool.folder / f"tree/{depth}").mkdir(parents=True)
        for name in "ab":
            (tool.folder / f"tree/{depth}/{name}").symlink_to(f"../{depth + 1}")
    assert "ACCEL_REPO_MAX_MEMBERS" in tool.fails(*words, "tree/0", env={"ACCEL_REPO_MAX_MEMBERS": "500"})
