"""Stopwatches for a web page. steplens and its peer are timed by the same ones."""

import subprocess
import time
import urllib.request
from contextlib import contextmanager
from statistics import median

from playwright.sync_api import sync_playwright

from tests.support import chromium

REPEATS = 5

_ROOTS = """const roots = (root = document.body) => root
    ? [root, ...[...root.querySelectorAll("*")].flatMap((node) => (node.shadowRoot ? roots(node.shadowRoot) : []))]
    : [];"""

_IS_SHOWN = f"""(text) => {{
    {_ROOTS}
    const drawn = (root) => (root.host ? [...root.children].filter((node) => node.tagName !== "STYLE") : [root]);
    return roots().flatMap(drawn).some((node) => node.innerText?.includes(text));
}}"""

# Each frame is searched as it begins, so it makes no difference whether a page draws in its event handler or just
# after it. A message that is sent from a frame arrives once that is laid out and painted.
_START_STOPWATCH = f"""(text) => {{
    {_ROOTS}
    const all = roots();
    const present = () => all.some((root) => root.textContent.includes(text));
    if (present()) throw new Error(`${{text}} is on the page already`);
    window.stopwatch = new Promise((resolve, reject) => {{
        let start;
        const search = () => {{
            const began = performance.now();
            if (present()) {{
                const searching = performance.now() - began;
                const {{ port1, port2 }} = new MessageChannel();
                port1.onmessage = () => resolve(performance.now() - start - searching);
                port2.postMessage(null);
            }} else if (began - start > 60000) reject(new Error(`${{text}} never came`));
            else requestAnimationFrame(search);
        }};
        const oninput = () => {{
            if (start !== undefined) return;
            start = performance.now();
            requestAnimationFrame(search);
        }};
        for (const type of ["click", "keydown"]) addEventListener(type, oninput, {{ capture: true, once: true }});
    }});
}}"""
_SETTLE_MS = 300


@contextmanager
def browser():
    with sync_playwright() as playwright:
        yield chromium.launch(playwright)


@contextmanager
def fresh_page(chrome):
    """A page with an empty cache, as a teammate's would be."""
    context = chrome.new_context(viewport={"width": 1500, "height": 950})
    context.set_default_timeout(120_000)
    try:
        yield context.new_page()
    finally:
        context.close()


def wait_for_text(page, text):
    page.wait_for_function(_IS_SHOWN, arg=text, polling=25)


def wait_for_streamlit(page):
    """Until the server has drawn the whole screen."""
    page.locator("[data-test-script-state=notRunning] .st-key-bar").wait_for()


def visit(page, url, text):
    """Seconds from asking for `url` until `text` is drawn."""
    start = time.perf_counter()
    page.goto(url, wait_until="commit")
    wait_for_text(page, text)
    return time.perf_counter() - start


def open_seconds(chrome, url, text):
    times = []
    for _ in range(REPEATS):
        with fresh_page(chrome) as page:
            times.append(visit(page, url, text))
    return median(times)


def click_milliseconds(page, target, text):
    """From a click on `target` until a frame with `text` is painted."""
    target.hover()
    page.mouse.down()
    return _milliseconds(page, page.mouse.up, text)


def enter_milliseconds(page, typed, text):
    """The same, from the Enter key that ends what is typed over the focused field."""
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type(typed)
    return _milliseconds(page, lambda: page.keyboard.press("Enter"), text)


def _milliseconds(page, act, text):
    page.evaluate(_START_STOPWATCH, text)
    page.wait_for_timeout(_SETTLE_MS)
    act()
    page.wait_for_timeout(_SETTLE_MS)  # Asking at once would take the page's time.
    return page.evaluate("stopwatch")


def far_actions(actions):
    """Actions all over a run, each far from the one before."""
    return [actions * percent // 100 for percent in (10, 55, 20, 65, 30, 75, 40, 85, 47)]


@contextmanager
def serving(command, url, env=None):
    """Run a server until the block ends. The block starts when `url` answers."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    process = subprocess.Popen(list(map(str, command)), env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        while True:
            try:
                direct.open(url, timeout=30).close()
                break
            except OSError:
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} ended before it served {url}") from None
                time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        process.wait()


def start_seconds(chrome, command, url, text, env=None):
    """From starting a server until its first page shows `text`. One start before these warms the disk cache."""
    times = []
    for _ in range(1 + REPEATS):
        with fresh_page(chrome) as page:
            start = time.perf_counter()
            with serving(command, url, env):
                visit(page, url, text)
                times.append(time.perf_counter() - start)
    return median(times[1:])
