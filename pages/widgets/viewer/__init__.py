"""The timeline: one framework-free script that the dashboard, replay files and share links all run.

    parts.py                 the script's whole input: named pieces of plain JSON, fetched or embedded
    summary.py, details.py   what is in them, with overview.py
    assets.py, js/, css/     the script and its styles
    component.py             its place on a Streamlit page

Only `component` imports Streamlit, so that writing a replay doesn't.
"""

from steplens.model import Run


def header(run: Run) -> None:
    """Draw the run's header and top findings on a Streamlit page."""
    from steplens.pages.widgets.viewer.component import show_header

    show_header(run)
