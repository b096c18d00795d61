"""The few pages that a visitor sees without the dashboard: signing in, and a link that has ended."""

from html import escape

from starlette.responses import HTMLResponse

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { margin: 0; min-height: 90vh; display: grid; place-items: center }
main { width: min(24rem, 100vw - 3rem) }
header { font-weight: 600; opacity: .7 }
h1 { font-size: 1.35rem; margin: .25rem 0 .5rem }
label { display: block; font-weight: 600; margin-top: 1rem }
input, button { font: inherit; width: 100%; box-sizing: border-box; padding: .45rem .6rem; border-radius: 6px }
input { border: 1px solid #8889; margin: .25rem 0 .75rem }
button { border: 0; background: #0969b5; color: white; font-weight: 600; cursor: pointer }
[role=alert] { color: light-dark(#b42318, #ff9c8f) }
"""


def plain_page(status: int, title: str, text: str, markup: str = "") -> HTMLResponse:
    page = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">'
        f'<meta name="viewport" content="width=device-width"><title>{escape(title)} · steplens</title>'
        f"<style>{_STYLE}</style>"
        f"<main><header>steplens</header><h1>{escape(title)}</h1><p>{escape(text)}</p>{markup}</main></html>"
    )
    return HTMLResponse(page, status, {"cache-control": "no-store"})
