"""Real Debian trixie, solved by us and by apt. `RULES_ACCEL_FULL=1 pytest -s` gives the documented figure."""

import os
import random
import re
import subprocess

import pytest

from support import inputs
from support.full_run import FULL

SEED = 1
ROCM = ["libamdhip64-5", "librocblas0", "librocsparse0", "librccl1", "librocfft0", "librocsolver0"]


class Apt:
    """apt-get on an empty system, with the mirror as its only source."""

    def __init__(self, folder, mirror):
        for name in ("lists/partial", "apt.conf.d", "preferences.d"):
            (folder / name).mkdir(parents=True)
        (folder / "status").touch()
        options = f"arch=amd64 signed-by={inputs.DEBIAN_KEYRING} target=Packages"
        (folder / "sources.list").write_text(f"deb [{options}] {mirror.as_uri()} trixie main\n")
        settings = dict.fromkeys(["Dir::Etc", "Dir::State", "Dir::Cache", "Dir::Log"], folder)
        settings |= {"Dir::State::status": folder / "status", "Dir::Log::Planner": "", "APT::Architecture": "amd64"}
        settings |= {"Dir::Cache::srcpkgcache": "", "APT::Sandbox::User": "root"}
        (folder / "apt.conf").write_text("".join(f'{key} "{value}";\n' for key, value in settings.items()))
        self.env = {**os.environ, "APT_CONFIG": str(folder / "apt.conf"), "LC_ALL": "C"}
        subprocess.run(["apt-get", "-qq", "update", "--error-on=any"], env=self.env, check=True)

    def solve(self, *roots):
        argv = ["apt-get", "-s", "--no-install-recommends", "install", *roots]
        result = subprocess.run(argv, env=self.env, capture_output=True, text=True, check=False)
        return dict(re.findall(r"^Inst (\S+) \((\S+)", result.stdout, re.MULTILINE)) if result.returncode == 0 else None

    def confirms(self, packages):
        """Given just these, apt adds nothing and finds no conflict."""
        return self.solve(*(f"{name}={version}" for name, version in packages.items())) == packages


@pytest.fixture
def mirror():
    return inputs.debian("trixie")[0]


def test_random_roots(project, mirror, tmp_path):
    apt = Apt(tmp_path / "apt", mirror)
    source = f'[[source]]\nurls = ["{mirror.as_uri()}"]\nsuite = "trixie"\ncomponents = ["main"]\n'
    source += f'keyring = "{inputs.DEBIAN_KEYRING}"\n'
    index = (mirror / "dists/trixie/main/binary-amd64/Packages").read_text()
    names = sorted(set(re.findall(r"^Package: (\S+)", index, re.MULTILINE)))
    rocm = project.solve(*ROCM, sources=source)
    assert rocm == apt.solve(*ROCM) and apt.confirms(rocm)

    solved = identical = 0
    for root in random.Random(SEED).sample(names, 500)[: 500 if FULL else 4]:
        project.lock_file.unlink(missing_ok=True)
        error = project.run(root, sources=source, status=None)
        ours = {each["name"]: each["version"] for each in project.packages} if project.lock_file.exists() else None
        theirs = apt.solve(root)
        assert ours or not theirs, error
        assert ours == theirs or apt.confirms(ours), root
        solved += bool(theirs)
        identical += bool(theirs) and ours == theirs
        if ours != theirs:
            only = [sorted((a or {}).items() - (b or {}).items()) for a, b in [(ours, theirs), (theirs, ours)]]
            print(f"{root}: only ours {only[0]}, only apt's {only[1]}")
    print(f"apt solves {solved}; {identical} are identical")
    assert solved and identical >= (0.95 if FULL else 0.5) * solved
