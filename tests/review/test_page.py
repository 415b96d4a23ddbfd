"""The page in a real browser, by keyboard, against the command as a user starts it."""

import http.server
import os
import threading

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests import seasons
from third_party import browser
from third_party.browser import press, shown

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def chromium():
    if not (browser.executable() or os.environ.get("JAXAUDIO_CHROMIUM")):
        pytest.skip("Chromium is not installed")
    with browser.chromium() as own:
        yield own


@pytest.fixture
def found(tmp_path):
    return seasons.season(tmp_path, ("owl", "owl", HOSTILE))


@pytest.fixture
def tab(chromium):
    """Opens a tab. No script may fail in it, and it may ask no other server for anything."""
    context, faults = chromium.new_context(viewport=browser.LAPTOP), []
    context.add_init_script("""const play = Audio.prototype.play;
        Audio.prototype.play = function () { window.player = this; return play.call(this); };""")

    def open_at(url):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda own: own.url.startswith((url, "data:")) or faults.append(own.url))
        page.goto(url)
        return browser.settled(page)

    yield open_at
    context.close()
    assert not faults


def saved(found):
    return pd.read_csv(found.with_name("found.verdicts.csv"), keep_default_na=False)


def test_one_key_judges_plays_the_next_and_can_be_undone_after_a_reload(found, tab):
    with browser.reviewing(found) as (_, url):
        page, seen = tab(url), []
        expect(page.locator("#cards .where")).to_contain_text("th · 2024-05-0")
        expect(page.locator("#example img")).to_be_visible()
        for key in "ynu1":
            seen += shown(page)
            press(page, key)
            assert len(saved(found)) == len(seen)
        page.wait_for_function("() => window.player.currentTime > 0 && !window.player.paused")
        seen += shown(page)
        page.keyboard.type("rgrey wren\n")
        browser.settled(page)
        assert saved(found).verdict.tolist() == ["yes", "no", "unsure", HOSTILE, "grey wren"]
        assert saved(found).score.tolist() == pd.read_csv(found).score[seen].tolist()

        page.reload()
        assert shown(browser.settled(page))[0] not in seen
        press(page, "z", "z")
        assert shown(page) == seen[3:4] and len(saved(found)) == 3

        press(page, "c")
        expect(page.locator("#cards .said")).to_have_text(f"{HOSTILE}?")
        assert page.title() == "found.csv: review" and not page.locator("img[src=x]").count()


def test_a_grid_takes_many_at_once_and_the_threshold_follows(found, tab):
    scores = pd.read_csv(found).score
    with browser.reviewing(found) as (_, url):
        page = tab(url)
        press(page, "g")
        for _ in range(2):
            for row in shown(page):
                press(page, "n" if scores[row] < 0.6 else "ArrowRight")
            press(page, "Shift+Y")
        assert ((saved(found).score >= 0.6) == (saved(found).verdict == "yes")).all()
        assert len(saved(found)) == 24
        page.fill("#wanted", "1")
        page.keyboard.press("Enter")
        expect(page.locator("#threshold")).to_contain_text("From a score of 0.6:")
        press(page, "q", "q")
        expect(page.locator("#done")).to_have_text("Nothing of owl is left in this queue.")


def test_bounds_are_dragged_and_a_refit_reorders(found, tab):
    with browser.reviewing(found) as (_, url):
        page = tab(url)
        press(page, "q")
        (row,), box = shown(page), page.locator("#cards .box").bounding_box()
        end, middle = box["x"] + box["width"], box["y"] + box["height"] / 2
        page.mouse.move(end, middle)
        page.mouse.down()
        page.mouse.move(end + box["width"] / 2, middle, steps=3)
        page.mouse.up()
        press(page, "y" if row % 2 == 0 else "n")
        assert (saved(found).end_s - saved(found).start_s).item() == pytest.approx(0.75, abs=0.02)

        for _ in range(11):
            press(page, "yn"[shown(page)[0] % 2])
        press(page, "f")
        expect(page.locator("#message")).to_contain_text("Learned from 12", timeout=120_000)
        press(page, "q", "q", "g")
        assert [row % 2 for row in shown(page)[:5]] == [0] * 5


def test_a_second_tab_and_a_killed_server_lose_nothing(found, tab):
    with browser.reviewing(found) as (process, url):
        first, second = tab(url), tab(url)
        press(first, "y")
        press(second, "n")
        expect(second.locator("#message")).to_contain_text("Another tab")
        assert saved(found).verdict.tolist() == ["yes"]
        press(second, "ArrowRight", "n", "n")
        before = shown(second)
        process.kill()
        process.wait()
        press(second, "y")
        expect(second.locator("#message")).to_contain_text("Not saved. The server has stopped")
        assert shown(second) == before
    with browser.reviewing(found) as (_, url):
        assert shown(tab(url)) == before and saved(found).verdict.tolist() == ["yes", "no", "no"]


def test_another_site_can_neither_read_nor_write_even_with_the_address(found, chromium, tmp_path):
    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

    other = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank)
    threading.Thread(target=other.serve_forever, daemon=True).start()
    script = """async (url) => {
        const body = JSON.stringify({items: [{row: 0, truth: "owl"}], queue: "best", least: 0});
        const headers = {"Content-Type": "application/json"};
        const tries = [[url, {}], ...["cors", "no-cors"].map(
            (mode) => [url + "api/judge", {method: "POST", mode, body, headers}])];
        return Promise.all(tries.map((own) => fetch(...own).then((r) => r.text(), () => "")));
    }"""
    with browser.reviewing(found) as (_, url), other:
        page = chromium.new_page()
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        assert page.evaluate(script, url) == ["", "", ""]
        other.shutdown()
    assert not found.with_name("found.verdicts.csv").exists()


def test_the_users_own_example_stands_beside_its_class(found, tab, tmp_path):
    clip = seasons.record(tmp_path / "owl.wav", 1, tones=[(0.2, 0.7, 1000)])
    with browser.reviewing(found, "--examples", clip) as (_, url):
        page = tab(url)
        expect(page.locator("#example-kind")).to_have_text("yours")
        press(page, "e")
        page.wait_for_function("() => Math.abs(window.player.duration - 1) < 0.01")
