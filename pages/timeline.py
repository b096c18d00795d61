"""The Timeline screen. All that it does happens in the browser: see `widgets.viewer`."""

from steplens.pages.widgets import frame
from steplens.pages.widgets.viewer.component import show_timeline


def render() -> None:
    show_timeline(frame.open_run())
