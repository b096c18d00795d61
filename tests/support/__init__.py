"""What the tests share: where the data is, and real agents, servers and browsers."""

import json
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())

PUBLIC = Path(os.environ.get("STEPLENS_PUBLIC_RUNS", ROOT.parent / "shared" / "public"))
"""Run files that other people published. They are not ours to redistribute."""
needs_public = pytest.mark.skipif(not PUBLIC.is_dir(), reason="no public run files: set STEPLENS_PUBLIC_RUNS")
