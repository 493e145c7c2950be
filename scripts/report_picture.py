"""Makes docs/report.png from the generated stream: `uv run python -m scripts.report_picture`."""

from pathlib import Path

import stream_ad
from scripts import chromium
from stream_ad import demo

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"


def main() -> None:
    plot = stream_ad.score(demo.generate(), key="host").plot("Latency by host")
    with chromium.launch() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 780})
        page.set_content(plot.html)
        page.wait_for_selector(chromium.READY)
        page.locator(".row", has_text=demo.NIGHT_LOAD.host).first.click()
        page.locator("#key", has_text=demo.NIGHT_LOAD.host).wait_for()
        page.screenshot(path=PICTURE)
    print(f"{PICTURE}: {PICTURE.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
