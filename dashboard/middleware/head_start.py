"""Reads the runs of a link to the Report while the browser is still starting Streamlit.

The page finds them in the store's memory if nothing has changed since, and else reads them itself.
"""

from starlette.requests import Request

from steplens.pages.shared import context
from steplens.store import Selection
from steplens.store.selection import ALL


def read_ahead(request: Request) -> None:
    """One link at a time, however many are opened."""
    viewer = context.of_caller(request.headers.get(context.CALLER_HEADER))

    def read(_: object) -> None:
        from steplens.store.report_source import stored_source

        chosen = Selection.of_query(request.url.query)
        goes_on_to_an_eval = chosen == ALL and "all" not in request.query_params
        needs_time_zone = "date" in chosen.bounds
        if not (goes_on_to_an_eval or needs_time_zone):
            stored_source(viewer.store, chosen)

    viewer.jobs.start("read ahead", read)
