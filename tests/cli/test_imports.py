"""Most of a quick command's time is its start, so it imports only what it uses."""

import subprocess
import sys

import pytest

from steplens.store import Store
from tests.store.runs import small

HEAVY_LIBRARIES = {
    *("alembic", "chardet", "dask", "genai_prices", "httpx", "jinja2", "mcp", "multiprocessing", "numpy", "pandas"),
    *("plotly", "psycopg", "pyarrow", "pydantic", "requests", "smolagents", "starlette", "streamlit"),
    *("sqlalchemy.orm", "sqlalchemy.dialects.postgresql"),
}
FOR_READING_RUNS = {
    f"steplens.{folder}"
    for folder in (
        "accounting",
        "compare",
        "findings",
        "loaders",
        "prompts",
        "pruning",
        "redact",
        "reporting",
        "runset",
    )
}


def imported_by(program):
    ending = "import atexit, sys; atexit.register(lambda: print(*sys.modules))"
    done = subprocess.run([sys.executable, "-c", f"{ending}; {program}"], capture_output=True, text=True, check=True)
    *output, modules = done.stdout.splitlines()
    return "\n".join(output), set(modules.split())


@pytest.mark.parametrize(
    ("program", "also_unused"),
    [
        ("from steplens.cli import main; main(['search', 'pears'])", {"rich"}),
        ("from steplens.cli import main; main(['list'])", set()),
        ("from steplens.store import Store; print(Store().query.ids())", {"rich", "click"}),
    ],
    ids=["search", "list", "opening a store"],
)
def test_a_question_to_the_tables_imports_nothing_heavy(store_folder, program, also_unused):
    with Store() as store:
        run_id = store.add(small("Count the pears"))
    output, modules = imported_by(program)
    assert run_id in output
    assert not modules & (HEAVY_LIBRARIES | FOR_READING_RUNS | also_unused)
