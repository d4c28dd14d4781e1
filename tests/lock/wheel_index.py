"""A package index on disk, for tests that lock debs and wheels together."""

import json

from support.debs import sha256


class WheelIndex:
    """Lists wheels that nothing downloads. Each one's hash is that of its name."""

    def __init__(self, root):
        self.root, self.pages = root, {}

    def add(self, project, version, pythons=("3.11", "3.12", "3.13"), salt=""):
        page = self.pages.setdefault(project, {})
        for tag in (f"cp{python.replace('.', '')}" for python in pythons):
            name = f"{project}-{version}-{tag}-{tag}-manylinux_2_28_x86_64.whl"
            page[name] = f'<a href="{name}#sha256={sha256((name + salt).encode())}">{name}</a>\n'
        (self.root / project).mkdir(parents=True, exist_ok=True)
        (self.root / project / "index.html").write_text("".join(page.values()))
        return self

    def table(self, project, pythons=("3.12",), version=None):
        text = (
            f'\n[[wheel]]\nname = "{project}"\nindex = "{self.root.as_uri()}"\npython = {json.dumps(sorted(pythons))}\n'
        )
        return text + (f'version = "{version}"\n' if version else "")
