"""Debian's BuildBox on loopback: a real remote executor and cache."""

import contextlib
import os
import socket
import subprocess
import threading
import time

from support.inputs import debian

LIBRARIES = "usr/lib/x86_64-linux-gnu"


def install(folder):
    """Unpacks sid's BuildBox, with scripts that start its programs on sid's own glibc."""
    for package in debian("sid", "buildbox")[1]:
        subprocess.run(["dpkg-deb", "-x", package, folder], check=True)
    loader = f"{folder}/{LIBRARIES}/ld-linux-x86-64.so.2 --library-path {folder}/{LIBRARIES}"
    for name in ("buildbox-casd", "buildbox-run-hosttools"):
        (folder / name).write_text(f'#!/bin/sh\nexec {loader} {folder}/usr/bin/{name} "$@"\n')
        (folder / name).chmod(0o755)


class Executor:
    """Give Bazel `flags`. `traffic()` counts what has passed between the two.

    An action gets only its declared inputs, but still sees the host's files, such as the C++ compiler.
    """

    def __init__(self, folder):
        install(folder)
        # The server listens on a socket file; Bazel reaches it through a relay that counts bytes.
        self.path, self.log = str(folder / "socket"), folder / "log"
        argv = [folder / "buildbox-casd", f"--bind=unix:{self.path}", "--jobs=2"]
        argv += [f"--buildbox-run={folder}/buildbox-run-hosttools", folder / "store"]
        with self.log.open("w") as log:
            env = {"PATH": os.defpath, "BUILDBOX_STAGER": "copy-or-link"}
            self.server = subprocess.Popen(argv, env=env, stdout=log, stderr=log)
        while not os.path.exists(self.path):
            assert self.server.poll() is None, self.log.read_text()
            time.sleep(0.05)

        self.counts, self.counting = {"uploaded": 0, "downloaded": 0}, threading.Lock()
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self.accept, daemon=True).start()
        self.url = f"grpc://127.0.0.1:{self.listener.getsockname()[1]}"
        self.flags = [f"--remote_executor={self.url}", "--spawn_strategy=remote", "--noremote_local_fallback"]

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, server = self.listener.accept()[0], socket.socket(socket.AF_UNIX)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                server.connect(self.path)
                for ends in [(client, server, "uploaded"), (server, client, "downloaded")]:
                    threading.Thread(target=self.relay, args=ends, daemon=True).start()

    def relay(self, source, sink, direction):
        with source, contextlib.suppress(OSError):
            while data := source.recv(1 << 20):
                with self.counting:
                    self.counts[direction] += len(data)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def traffic(self):
        """The bytes that clients have uploaded and downloaded since the last call."""
        with self.counting:
            counts, self.counts = self.counts, dict.fromkeys(self.counts, 0)
        return counts["uploaded"], counts["downloaded"]

    def stop(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.server.terminate()
        self.server.wait()
