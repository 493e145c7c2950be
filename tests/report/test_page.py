import re

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

import stream_ad
from scripts import chromium
from stream_ad.report.notebook import Plot
from tests.report.support import NOTHING, cycles, incident, scores

pytestmark = pytest.mark.browser

MARKUP = '</script><script>document.title="ran"</script><img src=x> & $x <!--'
FIELD = '<a href="https://example.com">cpu</a>, %{y}'


@pytest.fixture(scope="module")
def plot():
    events = cycles(names=("web-1", "db-1", MARKUP), fields=("disk", "memory", FIELD))
    return stream_ad.score(events, key="host").plot(MARKUP)


@pytest.fixture(scope="module")
def three_spikes():
    values = np.random.default_rng(0).normal(size=3000)
    values[[3 * 200, 3 * 700, 3 * 500 + 1]] = 9
    records = pl.concat([incident("k0", 200, 2), incident("k0", 700, 8), incident("k1", 500, 4)])
    return Plot(scores(values, keys=3), records, "Spikes")


def axis(tab, name="xaxis", chart="chart"):
    return tab.evaluate(f"document.getElementById('{chart}').layout.{name}.range")


def pixel(tab, share):
    box = tab.locator("#chart .nsewdrag").first.bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def test_the_worst_incident_is_explained_at_once(visit, plot):
    tab = visit(plot.html)
    expect(tab.locator("#key")).to_have_text("web-1")
    expect(tab.locator("#reason")).to_contain_text(re.compile(r"1\d\d(\.\d)?, expected [\d.]+ to [\d.]+"))
    expect(tab.locator("#facts")).to_contain_text("PeakJan 1, 2026, 20:00:00")
    assert tab.locator(".share .name").all_inner_texts() == [FIELD, "2 others"]
    shares = [int(text[:-1]) for text in tab.locator(".share > :last-child").all_inner_texts()]
    assert sum(shares) == pytest.approx(100, abs=1)
    assert shares[0] > 90
    band, expected, observed, peak = tab.evaluate("document.getElementById('close-up').data")
    assert peak["x"] == ["2026-01-01T20:00:00.000"]
    at_peak = observed["x"].index(peak["x"][0])
    assert observed["y"][at_peak] - expected["y"][at_peak] == pytest.approx(80, abs=10)
    assert max(filter(None, band["y"])) < 100


def test_users_text_stays_text(visit, plot):
    tab = visit(plot.html)
    tab.fill("#search", "<script>")
    tab.click("[data-tab=series]")
    tab.click(".row")
    expect(tab.locator("#key")).to_have_text(MARKUP)
    expect(tab.locator("h1")).to_have_text(MARKUP)
    expect(tab.locator("#chart .annotation-text").first).to_have_text(FIELD)
    assert tab.title() == f"{MARKUP} · stream-ad"
    assert tab.locator("img, a").count() == 0


def test_fields_can_be_added_to_the_chart(visit, plot):
    tab = visit(plot.html)
    tab.get_by_role("button", name="disk", exact=True).click()
    expect(tab.locator("#chart .annotation-text")).to_have_text([FIELD, "disk", "Score"])


def test_incidents_are_ranked_searched_and_stepped_through(visit, three_spikes):
    tab = visit(three_spikes.html)
    times = tab.locator(".row .quiet")
    expect(times).to_have_text(["Jan 1, 11:40", "Jan 1, 08:20", "Jan 1, 03:20"])
    tab.locator(".row").first.press("ArrowDown")
    expect(tab.locator("#key")).to_have_text("k1")
    tab.fill("#search", "K0 spike")
    expect(times).to_have_text(["Jan 1, 11:40", "Jan 1, 03:20"])
    tab.fill("#search", "k2")
    tab.click(".row")
    expect(tab.locator("#key")).to_have_text("k2")
    expect(tab.locator("#detail")).to_be_hidden()
    tab.fill("#search", "absent")
    expect(tab.locator("#list")).to_have_text("Nothing matches.")


def test_a_drag_zooms_and_a_click_on_a_shaded_stretch_opens_its_incident(visit, three_spikes):
    tab = visit(three_spikes.html)
    whole = axis(tab)
    tab.mouse.move(*pixel(tab, 0.2))
    tab.wait_for_selector("#chart .hoverlayer .legend")
    tab.mouse.click(*pixel(tab, 0.2))
    expect(tab.locator("#facts")).to_contain_text("k0-200")

    tab.mouse.move(*pixel(tab, 0.3))
    tab.mouse.down()
    tab.mouse.move(*pixel(tab, 0.6), steps=5)
    tab.mouse.up()
    expect(tab.locator("#reset")).to_be_visible()
    minutes = (np.array(axis(tab), "M8[ms]") - np.datetime64("2026-01-01")) / np.timedelta64(1, "m")
    np.testing.assert_allclose(minutes, [300, 600], atol=4)
    assert axis(tab, "yaxis")[1] < 6  # Both spikes are out of view.

    tab.click("#zoom")
    assert axis(tab) == ["2026-01-01T02:16:00.000", "2026-01-01T04:24:00.000"]
    tab.click("#reset")
    assert axis(tab) == whole


def test_a_phone_needs_no_sideways_scrolling_and_dark_mode_reaches_the_charts(visit, plot):
    tab = visit(plot.html)
    light = tab.evaluate("document.getElementById('chart').layout.font.color")
    tab.set_viewport_size({"width": 375, "height": 700})
    tab.emulate_media(color_scheme="dark")
    chart = tab.locator("#chart .main-svg").first
    expect(chart).to_have_attribute("width", re.compile(r"^3\d\d"))
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
    assert tab.evaluate("document.getElementById('chart').layout.font.color") != light


def silent(events):
    return events.filter((pl.col("host") == "b") | ~pl.int_range(pl.len()).is_between(1600, 2999))


@pytest.mark.parametrize(
    ("change", "key", "text"),
    [
        (lambda events: events.filter(host="a").select("cpu"), None, "Peakevent 1,200"),
        (lambda events: events.filter(host="a").drop("host"), None, "PeakJan 1, 2026, 20:00:00"),
        (lambda events: events.with_columns(pl.col("time").dt.replace_time_zone("CET")), "host", "19:00:00"),
        (lambda events: events.with_columns(events["cpu"].clone().scatter(2400, 1e300)), "host", "1e+300"),
        (
            lambda events: events.with_columns(events["cpu"].clone().scatter(2400, -1.7e308)),
            "host",
            "-1e+300",
        ),
        (
            lambda events: events.with_columns(events["cpu"].clone().scatter([2398, 2402], None)),
            "host",
            "Peak",
        ),
        (lambda events: events.with_columns(cpu=(pl.col("cpu") > 100).cast(float)), "host", "1, expected 0"),
        (silent, "host", "silent"),
        (lambda events: events.head(1), "host", "1 event, still warming up"),
    ],
    ids=["bare", "no key", "zone", "absurd", "largest", "missing", "constant", "silent", "one event"],
)
def test_every_kind_of_stream_is_drawn(visit, change, key, text):
    tab = visit(stream_ad.score(change(cycles()), key=key).plot().html)
    expect(tab.locator("main")).to_contain_text(text)
    assert tab.locator("#chart .scatterlayer path").count() > 0
    for row in tab.locator(".row").all():
        row.click()
        expect(row).to_have_attribute("aria-current", "true")


def test_an_empty_page_says_so(visit):
    expect(visit(Plot(NOTHING, NOTHING, "Empty").html).locator("#nothing")).to_contain_text("no events")


def test_a_notebook_shows_the_page_in_a_frame(visit, plot):
    frame = visit(f"<meta charset=utf-8>{plot._repr_html_()}", ready="iframe").frame_locator("iframe")
    frame.locator(chromium.READY).wait_for()
    expect(frame.locator("h1")).to_have_text(MARKUP)
    expect(frame.locator("#reason")).to_contain_text("expected")


def test_a_long_series_is_drawn_with_few_points_and_all_its_spikes(visit):
    values = np.random.default_rng(0).normal(size=300_000)
    values[[1234, 250_001]] = 30, -20
    tab = visit(Plot(scores(values), NOTHING, "Long").html)
    drawn = tab.evaluate("document.getElementById('chart').data[1].y")
    assert len(drawn) < 2000
    assert (min(drawn), max(drawn)) == (-20, 30)
    expect(tab.locator("#resolution")).to_contain_text("300,000 events, thinned")
