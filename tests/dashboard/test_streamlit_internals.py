"""Each thing that `streamlit_internals` lists is still so in the installed Streamlit."""

import re
import subprocess
import sys
from importlib.metadata import version

import pytest
import requests
from playwright.sync_api import expect
from streamlit import config

from steplens.dashboard import streamlit_internals
from tests.support import FIXTURES, ROOT
from tests.support.server import Server
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def run(server):
    return server.add(FIXTURES / "1.26.0" / "code_mixed.full.json")


def test_streamlit_is_capped_at_the_tested_minor():
    major, minor = map(int, version("streamlit").split(".")[:2])
    assert f"streamlit>={major}.{minor},<{major}.{minor + 1}" in (ROOT / "requirements.txt").read_text().split()


def test_every_option_exists():
    assert set(streamlit_internals.OPTIONS) <= set(config.get_config_options())


def test_the_users_own_settings_do_not_apply(tmp_path, monkeypatch):
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit" / "config.toml").write_text('[server]\nbaseUrlPath = "from-file"\n')
    monkeypatch.setenv("STREAMLIT_SERVER_COOKIE_SECRET", "from-environment")
    program = (
        "from steplens.dashboard.streamlit_internals import config, configure; configure();"
        "print(*map(config.get_option, ['server.maxUploadSize', 'server.baseUrlPath', 'server.cookieSecret']))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed.startswith("1 ")
    assert "from-" not in printed


def test_the_start_page_has_one_script_to_hold_back_and_assets_that_we_serve():
    page = streamlit_internals.start_page("<p>added</p>")
    assert (page.count('type="held"'), page.count('type="module"'), page.count("<p>added</p></body>")) == (1, 0, 1)
    assets = re.findall(r'"\.(/static/[^"]+\.(?:js|css))"', page)
    assert {path.rpartition(".")[2] for path in assets} == {"js", "css"}
    assert all(streamlit_internals.asset_file(path) for path in assets)
    assert all(re.search(r"[.-][\w-]{8,}\.\w+$", path) for path in assets), "A name without a hash can't be kept."


def test_the_page_shows_our_icon(server, page):
    page.goto(server.url)
    expect(page.get_by_text("Drop run files here")).to_be_visible()
    icon = requests.get(page.locator('link[rel~="icon"]').evaluate("(link) => link.href"), timeout=60)
    assert icon.headers["content-type"].startswith("image/svg+xml")
    assert icon.content == (ROOT / "dashboard" / "static" / "icon.svg").read_bytes()


def test_our_routes_come_first_and_are_not_compressed_again(server, run):
    answer = requests.get(f"{server.url}/api/viewer/{run}/opening", timeout=60)
    assert answer.headers["content-encoding"] == "identity"
    assert len(answer.content) > 2000
    assert "parts" in answer.json()
    assert '<div id="root">' in requests.get(f"{server.url}/tokens", timeout=60).text


def test_what_our_styles_and_scripts_expect_of_the_page(server, run, page):
    """That the page draws at all shows that Streamlit opens a WebSocket without an Origin."""
    page.goto(f"{server.url}/tokens?run={run}")
    expect(page.locator(".js-plotly-plot").first).to_be_visible()
    expect(page.locator('[data-variant="segmented_control"][data-selected] p').first).to_be_visible()
    expect(page.locator(".st-key-bar > * [data-stale], .st-key-bar > [data-stale]").first).to_be_attached()

    styles = (ROOT / "dashboard" / "static" / "app.css").read_text()
    scripts = "".join(file.read_text("utf-8") for file in streamlit_internals.STATIC.glob("static/js/*.js"))
    assert [name for name in re.findall(r'data-testid="(\w+)"', styles) if not re.search(rf"\b{name}\b", scripts)] == []

    bar = page.get_by_role("navigation", name="Screens")
    used = {name for file in (ROOT / "pages").rglob("*.css") for name in re.findall(r"--st-[\w-]+", file.read_text())}
    unset = "(bar, names) => names.filter((name) => !getComputedStyle(bar).getPropertyValue(name))"
    assert used
    assert bar.evaluate(unset, sorted(used)) == []

    page.get_by_test_id("stMainMenu").get_by_role("button").click()
    page.get_by_role("menuitemradio", name="Dark").click()
    page.wait_for_function("""() => localStorage.getItem("stActiveTheme-/tokens-v2") === '"Dark"'""")


def test_streamlit_follows_popstate_and_a_component_keeps_its_element(server, run, page):
    page.goto(f"{server.url}/code?run={run}")
    listing = page.locator(".listing").first
    listing.evaluate("(listing) => (listing.getRootNode().marked = true)")
    before = listing.inner_text()
    page.evaluate("""() => {
        history.pushState({}, "", `${location.href}&outputs=1`);
        dispatchEvent(new PopStateEvent("popstate"));
    }""")
    expect(listing).not_to_have_text(before, use_inner_text=True)
    assert listing.evaluate("(listing) => listing.getRootNode().marked")


def test_the_first_page_is_drawn_before_numpy_and_pandas_are_imported(page, tmp_path):
    """The warm-up that follows the first page begins with the price list."""
    with Server(tmp_path / "store", tmp_path / "imports.log", env={"PYTHONPROFILEIMPORTTIME": "1"}) as fresh:
        run = fresh.add(FIXTURES / "1.26.0" / "code_mixed.full.json")
        page.goto(fresh.url)
        expect(page.locator(f'a[href*="{run}"]').first).to_be_visible()
        wait_until(lambda: "pandas.core" in fresh.log.read_text())
    imports = fresh.log.read_text()
    assert imports.index("genai_prices") < imports.index("numpy.lib")
