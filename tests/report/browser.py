"""Pages as headless Chromium sees and prints them."""

import shutil
from contextlib import contextmanager
from html.parser import HTMLParser

import pypdfium2
import pytest
from playwright.sync_api import expect, sync_playwright

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = ["--disable-gpu", "--disable-quic", "--no-proxy-server"]
PHONE = {"width": 390, "height": 800}
needs_browser = pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
_PATIENCE_MS = 90_000
expect.set_options(timeout=_PATIENCE_MS)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@contextmanager
def chromium():
    if BROWSER is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=BROWSER, args=FLAGS, timeout=_PATIENCE_MS)


@contextmanager
def tab_in(browser, **options):
    """It fails if a page's script does, or if a page breaks its own policy."""
    faults = []
    with browser.new_context(**{"viewport": {"width": 1200, "height": 900}} | options) as context:
        tab = context.new_page()
        tab.set_default_timeout(_PATIENCE_MS)
        tab.on("pageerror", faults.append)
        tab.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield tab
        assert tab.title() != "run"
    assert not faults


def in_browser(url, folder=None):
    with chromium() as browser, tab_in(browser) as tab:
        tab.goto(url)
        return Page(tab.content())


def printed(tab):
    """The lines of each sheet of A4. Words that run off the sheet are left out."""
    sheets = []
    for sheet in pypdfium2.PdfDocument(tab.pdf(format="A4")):
        sheets.append(
            [" ".join(line.split()) for line in sheet.get_textpage().get_text_bounded().splitlines()]
        )
    return sheets


def out_of_sight(tab, selector):
    """The text of the elements that lie beyond the window's sides, or are cut short."""
    return tab.locator(selector).evaluate_all(
        """all => all.filter(one => {
            const box = one.getBoundingClientRect();
            return box.left < 0 || box.right > innerWidth || one.scrollWidth > one.clientWidth + 1;
        }).map(one => one.textContent)"""
    )
