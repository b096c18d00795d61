"""agentsview, a browser of coding agents' transcripts, in a network namespace that has only loopback.

It would otherwise send telemetry and fetch prices. This needs Linux, with `unshare`, `nsenter` and `ip`.
"""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

RELEASE = "agentsview==0.46.1"
ENVIRONMENT = Path(__file__).parents[2] / "build" / "agentsview"
PAGE = 500


def install():
    if not (ENVIRONMENT / "bin" / "python").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "-q", RELEASE], check=True)


@contextmanager
def offline(transcripts, home):
    """An `Agentsview` that reads the transcripts and keeps its data under `home`."""
    home.mkdir()
    hold = ["unshare", "--map-root-user", "--net", "sh", "-c", "ip link set lo up && echo ready && cat"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            raise RuntimeError("No network namespace could be made, and agentsview is not run without one.")
        yield Agentsview(holder.pid, transcripts, home)


class Agentsview:
    def __init__(self, namespace_of, transcripts, home):
        enter = ("nsenter", f"--target={namespace_of}", "--user", "--net", "--preserve-credentials")
        settings = ("PATH=/usr/bin:/bin", f"HOME={home}", "DO_NOT_TRACK=1", f"CLAUDE_PROJECTS_DIR={transcripts}")
        self._start = (*enter, "env", "-i", *settings)
        self._program = ENVIRONMENT / "bin" / "agentsview"

    def sync_command(self):
        return *self._start, "AGENTSVIEW_NO_DAEMON=1", self._program, "sync"

    def search_command(self, text):
        """It needs the daemon."""
        options = ("--json", f"--limit={PAGE}", "--include-one-shot", "--include-automated")
        return *self._start, self._program, "session", "search", text, *options

    def sessions_with(self, text):
        sessions, cursor = set(), 0
        while cursor is not None:
            command = [*self.search_command(text), f"--cursor={cursor}"]
            page = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            sessions.update(match["session_id"] for match in page["matches"])
            cursor = page.get("next_cursor") or None
        return sessions

    @contextmanager
    def daemon(self):
        try:
            subprocess.run([*self._start, self._program, "daemon", "start"], capture_output=True, check=True)
            yield
        finally:
            subprocess.run([*self._start, self._program, "daemon", "stop"], capture_output=True, check=True)
