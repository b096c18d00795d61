"""The code that an agent ran, as one script or as a notebook."""

from steplens.model import Run


def full_code(run: Run) -> str:
    """Exactly what smolagents' `return_full_code()` gives, code that failed included."""
    return "\n\n".join(action.code for action in run.actions if action.code is not None)
