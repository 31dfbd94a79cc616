"""The report of the example study, as Chromium lays it out."""

import os
import re
import shlex
import shutil

import pytest

from mad_store import Store
from tests.debates import record

pytestmark = pytest.mark.browser

PHONE = 360
A4 = round(180 / 25.4 * 96)
"""In CSS pixels, within the margins."""
OFFLINE = ("background-networking", "component-update", "gpu", "quic", "sync")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("browser") / "runs.mad")
    store.example()
    for run, said in (("x" * 150, 1), ("模型" * 40, "y" * 400 + " Answer: 12345678901234567890")):
        record(store, run, {"p": [[said] * 12]}, protocol="sample", tags={"arm": run})
    return store


@pytest.fixture(scope="module")
def opened(store):
    path = store.report(output=store.path.with_name("report.html"))
    if not (chromium := os.environ.get("CHROMIUM") or shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs: chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--no-first-run", *(f"--disable-{part}" for part in OFFLINE)]
        page, asked = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(), []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(path.as_uri())
        assert asked == [path.as_uri()]
        yield page


def number(text):
    return float(text.replace("−", "-"))


def test_each_comparison_has_the_numbers_of_its_command(opened, mad):
    claims = opened.locator(".finding > .claim").all_inner_texts()
    commands = opened.locator(".finding > p > code").all_inner_texts()
    assert claims[0] == (
        "debate did not beat its control: −9.4 points (95% interval −27.6 to +8.8, p = 0.20), "
        "at 2.1 times the tokens."
    )
    tested = [both for both in zip(claims, commands, strict=True) if both[1].startswith("mad compare")]
    assert len(tested) == 7
    for claim, command in tested:
        [row] = mad(*shlex.split(command)[1:], "--format", "json").rows
        *points, p = re.search(r": (\S+) points \(95% interval (\S+) to (\S+),.* p = (\S+)\)", claim).groups()
        expected = [100 * row[name] for name in ("delta", "ci_low", "ci_high")]
        assert list(map(number, points)) == pytest.approx(expected, abs=0.0501)
        assert float(p) == pytest.approx(row["p"], rel=0.05)


def test_a_comparison_opens_to_its_transcripts(opened):
    finding = opened.locator(".finding").first
    turn = finding.locator(".turn").first
    assert not turn.is_visible()
    for text in ("The runs", "-3x3:", "Transcripts"):
        finding.locator("summary", has_text=text).first.click()
    assert turn.is_visible()
    assert finding.locator(".problem .text").first.inner_text().startswith("What is")


@pytest.mark.parametrize(("media", "width"), [("print", A4), ("screen", PHONE), ("screen", 720)])
def test_nothing_is_wider_than_the_paper_or_the_phone(opened, media, width):
    opened.emulate_media(media=media)
    opened.set_viewport_size({"width": width, "height": 640})
    opened.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    beyond = """width => [...document.querySelectorAll('body *:not(svg *)')]
        .filter(part => part.getBoundingClientRect().right > width + 0.5)
        .map(part => part.outerHTML.slice(0, 99))"""
    assert opened.evaluate(beyond, width) == []
    assert opened.evaluate("document.documentElement.scrollWidth") <= width
    row = opened.locator(".runs tbody tr").first
    assert row.locator("th").is_visible()
    assert row.locator("[data-name=accuracy]").is_visible()
    assert row.bounding_box()["height"] < 200
