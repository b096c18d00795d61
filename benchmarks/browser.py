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

_CLICK_TO_FRAME = f"""async (target, text) => {{
    {_ROOTS}
    const all = roots();
    const present = () => all.some((root) => root.textContent.includes(text));
    if (present()) throw new Error(`${{text}} is on the page before the click`);
    const start = performance.now();
    target.click();
    const frame = () => new Promise(requestAnimationFrame);
    while (!present() && performance.now() - start < 60000) await frame();
    if (!present()) throw new Error(`${{text}} never came`);
    await frame();
    return performance.now() - start;
}}"""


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


def switch_milliseconds(page, moves):
    """The median from a click to the frame after its text is on the page.

    `moves` gives (what to click, the text that it brings).
    """
    page.wait_for_timeout(1500)
    times = []
    for target, text in moves:
        times.append(target.evaluate(_CLICK_TO_FRAME, text))
        page.wait_for_timeout(400)
    return median(times)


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
