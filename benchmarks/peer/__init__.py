"""Inspect view, the fastest other viewer that we know, on the same run."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks import browser, ledger
from tests.support.server import free_port

RELEASE = "inspect-ai==0.3.298"
ENVIRONMENT = Path(__file__).parents[2] / "build" / "inspect"


def install():
    """Inspect gets an environment of its own, since its pins are not ours."""
    if not (ENVIRONMENT / "bin" / "python").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
    subprocess.run([ENVIRONMENT / "bin" / "pip", "install", "-q", RELEASE], check=True)


def write_log(folder, actions, env):
    numbers = range(1, actions + 1)
    script = {
        "system": ledger.agent(1).system_prompt,
        "task": ledger.TASK,
        "thoughts": [ledger.thought(number) for number in numbers],
        "code": [ledger.source(number, actions) for number in numbers],
        "pages": [None if number in ledger.FAILING else ledger.page(number) for number in numbers],
    }
    command = [ENVIRONMENT / "bin" / "python", "-P", Path(__file__).with_name("write_log.py"), folder]
    subprocess.run(command, input=json.dumps(script).encode(), env=env, check=True)
    return next(folder.glob("*.eval"))


def figures(chrome, folder, actions, late):
    """Start, link, switch and jump times, with action number `late` as the link's step."""
    install()
    env = os.environ | {"XDG_DATA_HOME": str(folder / "data"), "XDG_CACHE_HOME": str(folder / "cache")}
    log = write_log(folder / "logs", actions, env)
    port = free_port()
    root = f"http://127.0.0.1:{port}"
    command = [ENVIRONMENT / "bin" / "inspect", "view", "start", "--port", port, "--log-dir", log.parent]
    start = browser.start_seconds(chrome, command, root, "ledger", env)
    with browser.serving(command, root, env):
        with browser.fresh_page(chrome) as page:
            link = _link_to(page, f"{root}/#/logs/{log.name}/samples/sample/1/1/transcript", late)
            page.wait_for_timeout(1500)
            jump = median(_jump(page, turn) for turn in browser.far_actions(actions))
            browser.visit(page, link.replace("/transcript?", "/event?"), ledger.mark(late))
            forward = page.get_by_role("button", name="Next turn").first
            page.wait_for_timeout(1500)
            switch = median(browser.click_milliseconds(page, forward, ledger.mark(n)) for n in range(late + 1, actions))
        link_seconds = browser.open_seconds(chrome, link, ledger.mark(late))
    return {"start": start, "switch": switch, "jump": jump, "link": link_seconds}


def _jump(page, turn):
    """In the transcript, since the view of one turn has no way to a far one."""
    page.get_by_role("button", name=re.compile("Go to turn")).first.click()
    return browser.enter_milliseconds(page, str(turn), ledger.mark(turn))


def _link_to(page, transcript, turn):
    browser.visit(page, transcript, ledger.mark(1))
    page.get_by_role("button", name=re.compile("Go to turn")).first.click()
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type(f"{turn}\n")
    page.wait_for_url(re.compile("event="))
    return page.url
