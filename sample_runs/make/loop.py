"""An agent that overlooks one line of a long log, then retries until it runs out of steps."""

import random
from collections.abc import Iterator
from typing import Any

from smolagents import CodeAgent, tool

from steplens.sample_runs.make.model import Reply, ScriptedModel, code

MAX_STEPS = 44
JOB = "exp_7f3a91"


def start_export(month: str) -> str:
    """Start an export of a month's invoices, and give the job's id.

    Args:
        month: As YYYY-MM.
    """
    return f"Started job {JOB} for {month}."


def job_log(job: str, lines: int) -> str:
    """Read the end of a job's log.

    Args:
        job: The job's id.
        lines: How many lines.
    """
    chance = random.Random(job)
    log = [
        f"INFO  worker-{chance.randint(1, 4)} batch {batch:03d} read {chance.randint(180, 260)} rows "
        f"in {chance.randint(40, 900)} ms"
        for batch in range(320)
    ]
    log[170] = "WARN  over 50,000 rows: the file is held until approve_export() is called"
    return "\n".join(log[-lines:])


def approve_export(job: str) -> str:
    """Release a held export.

    Args:
        job: The job's id.
    """
    return f"Released {job}."


def download(job: str) -> str:
    """Fetch a finished export as CSV.

    Args:
        job: The job's id.
    """
    raise RuntimeError(f"409 Conflict: {job} is not ready")


def _script() -> Iterator[Reply]:
    fetch = f'csv = download("{JOB}")'
    yield code("Start the export.", 'print(start_export("2026-11"))')
    yield code("Now fetch the file.", fetch)
    yield code("Not ready. The log may say why.", f'print(job_log("{JOB}", lines=320))')
    for step in range(4, MAX_STEPS + 1):
        if step % 4:
            yield code("The batches are going through, so it should be ready soon.", fetch)
        else:
            yield code("Still not ready. Look at the latest lines.", f'print(job_log("{JOB}", lines=40))')
    yield "I could not get the total: the export never became ready."


def run() -> Any:
    tools = [tool(function) for function in (start_export, job_log, approve_export, download)]
    agent = CodeAgent(tools=tools, model=ScriptedModel(_script()), max_steps=MAX_STEPS, verbosity_level=-1)
    agent.run("Export November's invoices and give their total.")
    return agent
