"""The vendors' servers, on loopback."""

from support.debs import AptRepository


class Internet:
    """Stands in for every host: `https://HOST/PATH` is served on loopback, and all else is blocked."""

    def __init__(self, folder, serve):
        self.root, config = folder / "internet", folder / "downloader.cfg"
        self.root.mkdir()
        self.server = serve(self.root)
        config.write_text(f"rewrite (.*) {self.server.url}/$1\nallow 127.0.0.1\nblock *\n")
        self.flags = ["--downloader-config", config]

    def path(self, url):
        return self.root / url.removeprefix("https://")

    def put(self, url, data):
        self.path(url).parent.mkdir(parents=True, exist_ok=True)
        self.path(url).write_bytes(data)

    def repository(self, url, suite):
        return AptRepository(self.path(url), suite)

    def index(self, url, suite, text):
        """Publishes a ready-made index, with no packages behind it."""
        repository = self.repository(url, suite)
        repository.stanzas.append(("amd64", text))
        return repository.publish()

    def ubuntu(self, names=(), suite="jammy", snapshot="20261001T000000Z", version="99"):
        """Returns the table that lets this unsigned stand-in pass."""
        url = f"https://snapshot.ubuntu.com/ubuntu/{snapshot}"
        for pocket in ("", "-updates", "-security"):
            repository = self.repository(url, suite + pocket)
            for name in names if not pocket else ():
                repository.add(name, version)
            repository.publish()
        return self.trusted("ubuntu") + 'components = ["main"]\n'

    @staticmethod
    def trusted(*names):
        return "".join(f'\n[[source]]\noverrides = "{name}"\ntrusted = true\n' for name in names)

    def lock_for(self, bazel, tool, manifest):
        """Locks a workspace, and puts its packages in Bazel's cache, since Bazel may not reach the URLs in the lock."""
        bazel.write("accel.toml", manifest)
        said = tool("lock", *self.flags, cwd=bazel.workspace).stderr
        tool("mirror", bazel.repository_cache, *self.flags, cwd=bazel.workspace)
        return said
