"""Makes docs/report.png from the generated stream: `uv run python -m scripts.report_picture`."""

import io
from pathlib import Path

from PIL import Image

import stream_ad
from scripts import chromium
from stream_ad import demo

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"
COLOURS = 128  # A third of the size of full colour, and looks the same.


def main() -> None:
    plot = stream_ad.score(demo.generate(), key="host").plot("Latency by host")
    with chromium.launch() as browser:
        page = browser.new_page(viewport={"width": 1200, "height": 740}, device_scale_factor=1.5)
        page.set_content(plot.html)
        page.wait_for_selector(chromium.READY)
        page.locator(".row", has_text=demo.NIGHT_LOAD.host).first.click()
        page.locator("#key", has_text=demo.NIGHT_LOAD.host).wait_for()
        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        PICTURE, optimize=True
    )
    print(f"{PICTURE}: {PICTURE.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
