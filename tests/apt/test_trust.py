"""Signatures, with gpg as the signer and gpgv as the judge."""

import base64
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.debs import sha256

BORN, SIGNED, LATER = "20200101T000000", "20200102T000000", "20200103T000000"


class Gpg:
    """A private GnuPG whose clock stands in 2020, so that what lasts a year is over."""

    def __init__(self, home):
        self.home = home

    def __call__(self, *args, at=SIGNED, data=b""):
        options = ["--homedir", self.home, "--batch", "--yes", "--faked-system-time", f"{at}!"]
        options += ["--pinentry-mode", "loopback", "--passphrase", "", "--no-auto-check-trustdb"]
        result = subprocess.run(["gpg", *options, *args], input=data, capture_output=True, check=False)
        assert result.returncode == 0, result.stderr.decode()
        return result.stdout

    def key(self, algorithm="ed25519", usage="sign", expiry="never", options=()):
        status = self(*options, "--status-fd=1", "--quick-generate-key", "Publisher", algorithm, usage, expiry, at=BORN)
        return status.decode().split("KEY_CREATED")[1].split()[1]

    def key_with_subkey(self, expiry="never", subkey_expiry="never"):
        key = self.key(usage="cert", expiry=expiry)
        self("--quick-add-key", key, "ed25519", "sign", subkey_expiry, at=BORN)
        return key

    def edit(self, key, *answers):
        self("--command-fd=0", "--edit-key", key, at=LATER, data="\n".join([*answers, "save\n"]).encode())

    def export(self, *keys):
        return self("--export", *keys)

    def stop(self):
        subprocess.run(["gpgconf", "--homedir", self.home, "--kill", "all"], check=True)


@pytest.fixture(scope="module")
def gpg():
    # The agent's socket goes in here, and pytest's folders are too deep for a socket's name.
    with tempfile.TemporaryDirectory() as home:
        gpg = Gpg(home)
        yield gpg
        gpg.stop()


@pytest.fixture(scope="module")
def key(gpg):
    return gpg.key()


@pytest.fixture(scope="module")
def other_key(gpg):
    return gpg.key()


class Signed:
    """A published repository, to be signed and then judged."""

    def __init__(self, project, gpg):
        self.project, self.gpg = project, gpg
        self.folder = project.repo.add("a").publish([""]).root / "dists/stable"
        self.keyring = project.tool.folder / "keyring.gpg"
        self.source = project.repo.source().replace("trusted = true", 'keyring = "keyring.gpg"')

    def sign(self, *keys, options=("--clearsign",), name="InRelease"):
        signers = [f"--local-user={key}" for key in keys]
        (self.folder / name).write_bytes(self.gpg(*signers, *options, data=(self.folder / "Release").read_bytes()))
        self.keyring.write_bytes(self.gpg.export(keys[0]))

    def change(self, name, old, new):
        data = (self.folder / name).read_bytes()
        assert old in data
        (self.folder / name).write_bytes(data.replace(old, new, 1))

    def gpgv_accepts(self):
        """Reads gpgv's status lines as apt does: one good signature and no bad one."""
        names = ["InRelease"] if (self.folder / "InRelease").exists() else ["Release.gpg", "Release"]
        argv = ["gpgv", "--homedir", self.gpg.home, "--status-fd=1", "--weak-digest=SHA1", "--keyring", self.keyring]
        status = subprocess.run([*argv, *names], cwd=self.folder, capture_output=True, text=True, check=False).stdout
        return "] GOODSIG" in status and "] BADSIG" not in status

    def lock(self, status=0, extra=""):
        self.project.lock_file.unlink(missing_ok=True)
        return self.project.run("a", sources=self.source + extra, status=status)

    def both_accept(self):
        assert self.gpgv_accepts()
        self.lock()

    def both_refuse(self, message):
        assert not self.gpgv_accepts()
        assert message in self.lock(status=1)


@pytest.fixture
def signed(project, gpg):
    return Signed(project, gpg)


@pytest.mark.parametrize("algorithm", ["ed25519", "rsa2048", "nistp256"])
def test_inrelease(signed, gpg, algorithm):
    signed.sign(gpg.key(algorithm))
    signed.both_accept()
    signed.change("InRelease", b"Suite: stable", b"Suite: stabLe")
    signed.both_refuse("does not match")


@pytest.mark.parametrize("options", [["-b"], ["-b", "--armor"], ["-b", "--textmode"]])
def test_detached_signature(signed, key, options):
    signed.sign(key, options=options, name="Release.gpg")
    signed.both_accept()
    signed.change("Release", b"Suite: stable", b"Suite: stabLe")
    signed.both_refuse("does not match")


def test_detached_signatures_in_separate_armour(signed, key, other_key):
    signed.sign(other_key, options=["-ab"], name="Release.gpg")
    first = (signed.folder / "Release.gpg").read_bytes()
    signed.sign(key, options=["-ab"], name="Release.gpg")
    signed.change("Release.gpg", b"", first)
    signed.both_accept()


def test_one_known_signature_among_several_is_enough(signed, gpg, key, other_key):
    signed.sign(key, other_key)
    signed.both_accept()
    signed.keyring.write_bytes(gpg.export(other_key))
    signed.both_accept()


def test_an_expired_signer_beside_a_current_one(signed, gpg, key):
    expired = gpg.key(expiry="1y")
    signed.sign(expired, key)
    signed.keyring.write_bytes(gpg.export(expired, key))
    signed.both_accept()


def test_unknown_key(signed, gpg, key, other_key):
    signed.sign(key)
    signed.keyring.write_bytes(gpg.export(other_key))
    signed.both_refuse(f"key {key} is not in the keyring")


def test_only_a_pinned_key_of_the_keyring_counts(signed, gpg, key, other_key):
    signed.sign(key)
    signed.keyring.write_bytes(gpg.export(key, other_key))
    signed.lock(extra=f'fingerprints = ["{key}"]')
    assert "is not the pinned key" in signed.lock(status=1, extra=f'fingerprints = ["{other_key}"]')


def test_a_subkey_signs_for_its_primary_key(signed, gpg):
    key = gpg.key_with_subkey()
    signed.sign(key)
    signed.both_accept()
    signed.lock(extra=f'fingerprints = ["{key}"]')


def test_a_subkey_appended_to_another_key_does_not(signed, gpg, key):
    owner = gpg.key_with_subkey()
    signed.sign(owner)
    exported = gpg.export(owner)
    listing = gpg("--list-packets", data=exported).decode().splitlines()
    offset = next(int(line.split()[1].removeprefix("off=")) for line in listing if "tag=14" in line)
    signed.keyring.write_bytes(gpg.export(key) + exported[offset:])
    signed.both_refuse("not bound")


@pytest.mark.parametrize("expiries", [None, ("1y", "never"), ("never", "1y")], ids=["key", "its primary", "subkey"])
def test_expired(signed, gpg, expiries):
    signed.sign(gpg.key_with_subkey(*expiries) if expiries else gpg.key(expiry="1y"))
    signed.both_refuse("has expired")


def test_a_renewed_key_even_beside_its_expired_copy(signed, gpg):
    key = gpg.key(expiry="1y")
    signed.sign(key)
    expired = gpg.export(key)
    gpg("--quick-set-expire", key, "never", at=LATER)
    signed.keyring.write_bytes(gpg.export(key))
    signed.both_accept()
    signed.keyring.write_bytes(expired + gpg.export(key))
    signed.lock()


@pytest.mark.parametrize("select", [[], ["key 1"]], ids=["primary", "subkey"])
def test_revoked(signed, gpg, select):
    key = gpg.key_with_subkey()
    signed.sign(key)
    before = gpg.export(key)
    gpg.edit(key, *select, "revkey", "y", "1", "", "y")
    signed.keyring.write_bytes(gpg.export(key))
    signed.both_refuse("is revoked")
    signed.keyring.write_bytes(before + gpg.export(key))
    assert "is revoked" in signed.lock(status=1)


def test_an_expired_signature(signed, key):
    signed.sign(key, options=["--default-sig-expire=1y", "--clearsign"])
    signed.both_refuse("signature that has expired")


def test_a_key_that_may_no_longer_sign(signed, gpg):
    key = gpg.key()
    signed.sign(key)
    gpg.edit(key, "change-usage", "S", "Q")
    signed.keyring.write_bytes(gpg.export(key))
    signed.both_refuse("not meant for signing")


def test_sha1_may_bind_an_old_key_but_not_sign_a_release(signed, gpg):
    key = gpg.key("rsa2048", options=["--cert-digest-algo=SHA1"])
    signed.sign(key)
    signed.lock()
    signed.sign(key, options=["--digest-algo=SHA1", "--clearsign"])
    signed.both_refuse("weak digest")


def test_text_outside_the_signed_part_is_refused(signed, key):
    signed.sign(key)
    genuine = (signed.folder / "InRelease").read_bytes()
    for forged in (b"Suite: x\n\n" + genuine, genuine + b"\nSuite: x\n", genuine + genuine, genuine[:-200]):
        (signed.folder / "InRelease").write_bytes(forged)
        assert "InRelease" in signed.lock(status=1)


def test_inrelease_with_crlf(signed, key):
    signed.sign(key)
    path = signed.folder / "InRelease"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    signed.both_accept()


def test_a_keyring_does_not_accept_an_unsigned_repository(signed, gpg, key):
    signed.keyring.write_bytes(gpg.export(key))
    assert "trusted = true" in signed.lock(status=1)
    (signed.folder / "Release.gpg").write_bytes(b"")
    assert "no signature" in signed.lock(status=1)
    (signed.folder / "Release").unlink()
    assert "no apt repository" in signed.lock(status=1)


def test_a_signed_release_must_have_sha256_hashes(signed, key):
    signed.change("Release", b"SHA256:", b"MD5Sum:")
    signed.sign(key)
    assert "no SHA256" in signed.lock(status=1)


def test_valid_until(signed, project, key):
    project.repo.publish(release_fields="Valid-Until: Fri, 01 Jan 2100 00:00:00 UTC\n")
    signed.sign(key)
    signed.lock()
    project.repo.publish(release_fields="Valid-Until: Wed, 01 Jan 2020 00:00:00 UTC\n")
    signed.sign(key)
    assert "check_valid_until = false" in signed.lock(status=1)
    signed.lock(extra="check_valid_until = false")


def test_one_changed_byte_of_an_index(signed, project, key):
    signed.sign(key)
    signed.lock()
    old_lock = project.lock_file.read_bytes()
    index = signed.folder / "main/binary-amd64/Packages"
    promised = sha256(index.read_bytes())
    signed.change(index, b"Version: 1.0", b"Version: 1.1")
    error = project.fails("a", sources=signed.source, flags=["--update"])
    assert index.as_uri() in error and promised in error and sha256(index.read_bytes()) in error
    assert project.lock_file.read_bytes() == old_lock


def test_keyrings_as_people_save_them(signed, gpg, key, other_key):
    signed.sign(key)
    armoured, other = (gpg("--armor", "--comment=see: x", "--export", one).decode() for one in (key, other_key))
    gpg("--no-default-keyring", "--keyring", f"gnupg-ring:{gpg.home}/ring.gpg", "--import", data=gpg.export(key))
    for keyring in [
        armoured.encode(),
        armoured.replace("\n", "\r\n").encode("utf-8-sig"),
        armoured.encode("utf-16"),
        armoured.replace("\n", " \n    ").encode(),
        armoured.replace("\n\n", "\n").rstrip().encode(),
        f"Clé de René\n{other}\nand then\n{armoured}".encode("latin-1"),
        f"Éditeur\n{armoured}".encode(),
        gpg.export(other_key, key),
        Path(gpg.home, "ring.gpg").read_bytes(),
    ]:
        signed.keyring.write_bytes(keyring)
        signed.lock()


def test_what_is_not_a_keyring_says_so(signed, gpg, key):
    signed.sign(key)
    for keyring, message in [
        (b"", "no OpenPGP public key"),
        (b"<html>404</html>", "no OpenPGP public key"),
        (base64.b64encode(gpg.export(key)), "no OpenPGP public key"),
        (gpg.export(key)[:20], "no OpenPGP public key"),
        (gpg("--armor", "--export", key)[:100], "cut short"),
        (gpg("--export-secret-keys", key), "secret key"),
        (Path(gpg.home, "pubring.kbx").read_bytes(), "keybox"),
    ]:
        signed.keyring.write_bytes(keyring)
        error = signed.lock(status=1)
        assert message in error and "keyring.gpg" in error and "gpg --export" in error
