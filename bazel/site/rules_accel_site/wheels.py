"""Makes the folders of several `py_import` targets import as one `site-packages` would."""

import os
import site
import sys
from importlib.machinery import ModuleSpec, PathFinder


class Folders:
    """The wheels' folders, and an import hook that gives a package the parts of it that other wheels have."""

    def __init__(self, folders: "list[str]") -> None:
        self.names = {folder: set(os.listdir(folder)) for folder in folders}
        self.projects = {folder: {info.partition("-")[0] for info in self.dist_infos(folder)} for folder in folders}

    def dist_infos(self, folder: str) -> "list[str]":
        return [name for name in self.names[folder] if name.endswith(".dist-info")]

    def share_a_package(self) -> bool:
        names = [name for listed in self.names.values() for name in listed if name.isidentifier() and name != "bin"]
        return len(set(names)) < len(names)

    def others(self, home: str, name: str) -> "list[str]":
        """The folders of other wheels that have this name at their top. Another version of the same wheel is none."""
        having = [folder for folder, names in self.names.items() if name in names]
        return [folder for folder in having if self.projects[folder] - self.projects[home]]

    def twins(self, path: str) -> "list[str]":
        """The folders at the same place in other wheels."""
        for home in self.names:
            if path.startswith(home + os.sep):
                inside = path[len(home) + 1 :]
                twins = [os.path.join(other, inside) for other in self.others(home, inside.partition(os.sep)[0])]
                return [twin for twin in twins if os.path.isdir(twin)]
        return []

    def find_spec(self, name: str, path: "list[str] | None" = None, target: None = None) -> "ModuleSpec | None":
        spec = PathFinder.find_spec(name, path, target)
        # A namespace package has no origin, and has all its parts already.
        if spec and spec.origin and spec.submodule_search_locations:
            spec.submodule_search_locations += self.twins(spec.submodule_search_locations[0])
        return spec

    def read_pth_files(self, folder: str) -> None:
        """What they add goes right after the folder, and so before the host's packages."""
        names = sorted(name for name in self.names[folder] if name.endswith(".pth") and not name.startswith("."))
        if not names:
            return
        before = set(sys.path)
        site.addsitedir(folder)
        added: list[str] = []
        while sys.path[-1] not in before:
            added.insert(0, sys.path.pop())
        # Other wheels may have a part of a folder that a line names, or all of it.
        for name in names:
            with open(os.path.join(folder, name), "rb") as file:
                lines = [os.fsdecode(line).rstrip() for line in file]
            for line in lines:
                top = os.path.normpath(line).partition(os.sep)[0]
                places = [os.path.normpath(os.path.join(other, line)) for other in self.others(folder, top)]
                added += filter(os.path.exists, places)
        place = sys.path.index(folder) + 1
        sys.path[place:place] = [entry for entry in dict.fromkeys(added) if entry not in before]

    def put_before_pips_copy(self, folder: str) -> None:
        infos = self.dist_infos(folder)
        for place, entry in enumerate(sys.path[: sys.path.index(folder)]):
            if entry.endswith("site-packages") and any(os.path.isdir(os.path.join(entry, info)) for info in infos):
                sys.path.remove(folder)
                sys.path.insert(place, folder)
                return


def install(paths: "list[str]", edited: "list[str]") -> None:
    """`edited` are those of the folders whose native files were edited to load from a runtime."""
    folders = Folders(paths)
    for folder in edited:
        folders.put_before_pips_copy(folder)
    finders: list[object] = sys.meta_path  # type: ignore[assignment]
    if folders.share_a_package() and PathFinder in finders:
        finders.insert(finders.index(PathFinder), folders)
    for folder in paths:
        folders.read_pth_files(folder)
