"""The audit's page, as a real browser shows it."""

import base64
import io
import re
from pathlib import Path

import numpy as np
from PIL import Image

import datatools
from tests.support.data import run_datatools_cli

MARKUP = '<b id="x">&amp;</b><img src=a>'

# The page forbids scripts, so another one frames it and reports what the browser made of it.
PROBE = """<iframe src="audit.html" width="380"></iframe><pre></pre><script>onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    cards: all("nav a").map(a => [page.querySelector(a.hash).id, a.innerText]),
    captions: all("#leaks figcaption").map(caption => caption.innerText.split("\\n")),
    widths: all("img").map(image => image.naturalWidth),
    drawn: all("img").map(image => image.getBoundingClientRect().width),
    classes: all("tr + tr th").map(cell => cell.innerText),
    strays: all("#x").length + frames[0].performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}</script>"""


def read_embedded_images(path="audit.html"):
    sources = re.findall(r"base64,([^\"]+)", Path(path).read_text(encoding="utf-8"))
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(source)))) for source in sources]


def test_page_renders_in_browser_with_markup_escaped(browse, make_dataset, make_photos):
    a, b = make_photos(2)
    paths = [f"{MARKUP}/{'long' * 40}.jpg", "猫/b.jpg", "c.jpg"]
    train, test = ([a, b, a * 0], [0, 1, 1]), ([a], 1)
    make_dataset([MARKUP, "قط"], options={"paths": paths}, train=train, test=test)
    assert "audit.html" in run_datatools_cli("audit", "set", "--html", "audit.html").stdout
    assert browse(PROBE) == {
        "cards": [
            ["leaks", "Leaks\n2 images in 1 group"],
            ["conflicts", "Conflicting labels\n2 images in 1 group"],
            ["duplicates", "Duplicates\nnone"],
            ["blank", "Blank images\n1 image"],
            ["imbalance", "Class imbalance\ntest"],
        ],
        "captions": [["train 0", MARKUP, paths[0]], ["test 0", "قط", paths[0]]],
        "widths": [32] * 5,
        "drawn": [128] * 5,
        "classes": [MARKUP, "قط"],
        "strays": 0,
        "overflow": 0,
    }


def test_only_html_output_requires_channel_order(write_image_lmdb, make_photos):
    images = make_photos(1)[[0, 0]]
    assert run_datatools_cli("audit", write_image_lmdb("db", images)).exit_code == 0
    assert "--channels" in run_datatools_cli("audit", "db", "--html", "audit.html").stderr
    datatools.audit("db", html="audit.html", channels="bgr")
    np.testing.assert_array_equal(read_embedded_images(), images[..., ::-1])


def test_page_size_is_bounded_and_omissions_are_reported(make_dataset, make_photos):
    images = make_photos(100)
    make_dataset(train=([*images[[0] * 500], *images, *images], 0), test=(images[:1], 0))
    datatools.audit("set", html="audit.html")
    text = Path("audit.html").read_text(encoding="utf-8")
    assert len(read_embedded_images()) == 6 + 6 + 59 * 2
    assert "Not shown: 40 groups" in text
    assert "503 images, identical (497 not shown)" in text
    assert 'alt="test 0"' in text


def test_output_without_html_suffix_is_rejected(make_dataset, make_photos):
    make_dataset(train=(make_photos(1), 0))
    assert (
        "must end in .html"
        in run_datatools_cli("audit", "set", "--html", "set/dataset.json").stderr
    )
    assert datatools.verify("set").ok
