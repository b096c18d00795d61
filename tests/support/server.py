"""A real `steplens serve` process on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

STEPLENS = os.environ.get("STEPLENS_PROGRAM", str(Path(sys.executable).with_name("steplens")))
"""The program under test. CI also points this at a wheel installed elsewhere."""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    """Use it as a context manager. `store` is a folder or a database URL; output goes to `log`."""

    def __init__(self, store, log, *arguments, env=None):
        self.store = str(store)
        self.log = Path(log)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [STEPLENS, "serve", "--no-browser", "--port", str(self.port), *map(str, arguments)]
        self.env = {**os.environ, "STEPLENS_STORE": self.store, **(env or {})}

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, env=self.env, cwd=self.log.parent, stdout=log, stderr=log)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), closing(HTTPConnection("127.0.0.1", self.port, timeout=10)) as probe:
                probe.request("GET", "/_stcore/health")  # The port is taken some seconds before it is served.
                probe.getresponse().read()
                return self
            time.sleep(0.05)
        self.stop()
        raise RuntimeError(f"The server did not start:\n{self.log.read_text()}")

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def add(self, path):
        """Store a file's runs, and give the first one's id."""
        added = subprocess.run([STEPLENS, "add", str(path), "--json"], env=self.env, capture_output=True, check=True)
        return json.loads(added.stdout)[0]["id"]

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
