"""The review page, as a real browser shows it and as `--relabel` reads what it saves."""

from pathlib import Path

import numpy as np

import datatools
from tests.support.images import generate_noise, write_images, write_list
from trainer.experiments.label_errors.page import render_review_page
from trainer.experiments.label_errors.results import LabelError, LabelErrorResult

MARKUP = '</script><b id="x">&amp;, 猫</b>'
CLASSES = [MARKUP, "=1+1", "007"]
PATHS = ["@a.png", "b, c.png", f"{'long' * 40}.png", "d.png", "e.png", "f.png"]

# The page loads no other script, so another page frames it and acts as its user.
PROBE = """<meta charset="utf-8"><iframe src="review.html" width="340"></iframe><pre></pre><script>
onload = () => {
  const view = frames[0], page = view.document, cards = page.querySelectorAll("article");
  const press = key => page.activeElement.dispatchEvent(
    new view.KeyboardEvent("keydown", {key, bubbles: true}));
  const click = (index, name) => cards[index].querySelector(`[value=${name}]`).click();
  let csv, filename;
  view.Blob = class extends view.Blob { constructor(parts) { super(parts); csv = parts[0]; } };
  view.HTMLAnchorElement.prototype.click = function () { filename = this.download; };
  ["a", "k", "d", "d", "u", "ArrowRight", "c"].forEach(press);
  const select = cards[4].querySelector("select");
  select.dispatchEvent(new view.Event("pointerdown"));
  select.value = 2;
  select.dispatchEvent(new view.Event("change"));
  click(5, "drop"), click(5, "drop"), click(3, "accept");
  page.querySelector("#save").click();
  document.querySelector("pre").textContent = JSON.stringify({
    csv, filename,
    progress: page.querySelector("output").value,
    options: [...select.options].slice(1).map(option => option.text),
    texts: [...cards[0].querySelectorAll("bdi")].map(element => element.innerText),
    widths: [...page.images].map(image => image.naturalWidth),
    strays: page.querySelectorAll("#x").length
      + view.performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}</script>"""


def render_page(dataset, paths):
    classes = dataset.manifest.classes
    errors = [LabelError("train", n, path, *classes[:2], 0.9) for n, path in enumerate(paths)]
    return render_review_page(LabelErrorResult(tuple(errors), dataset, 5, 0.9, {"train": paths}))


def test_decisions_by_keyboard_and_mouse_are_saved_for_relabel(browse):
    write_images(".", PATHS)
    write_list("classes.csv", '0,"' + MARKUP.replace('"', '""') + '"\n1,=1+1\n2,007\n')
    source = write_list("list.txt", "".join(f"{path} 0\n" for path in PATHS))
    dataset = datatools.convert(source, classes="classes.csv")
    Path("review.html").write_bytes(render_page(dataset, PATHS))
    report = browse(PROBE)
    write_list("fixes.csv", text := report.pop("csv"))
    assert report == {
        "filename": "fixes.csv",
        "progress": "5 of 6 decided",
        "options": CLASSES,
        "texts": [MARKUP, "=1+1", "@a.png"],
        "widths": [8] * 6,
        "strays": 0,
        "overflow": 0,
    }
    assert text.startswith('\ufeffsplit,index,path,label,new_label,action\r\n"train",0,"\'@a.png"')
    assert '"\'=1+1",relabel' in text
    fixed = datatools.convert(dataset.path, relabel="fixes.csv", out="fixed")
    assert fixed.records("train").labels.tolist() == [1, 0, 1, 2, 0]


def test_csv_applies_only_confident_suggestions_for_the_training_split():
    rows = [("train", 0.9), ("train", 0.4), ("val", 0.9), ("test", 0.9)]
    errors = tuple(LabelError(split, 1, None, "猫", "=a", score) for split, score in rows)
    lines = LabelErrorResult(errors, None, 5, 0.9, {}).to_csv().decode().splitlines()
    assert lines[0] == "\ufeffsplit,index,path,label,suggested_label,score,action"
    assert lines[1] == """"train",1,,"猫","'=a",0.9,"relabel\""""
    assert [line.rpartition(",")[2] for line in lines[2:]] == ['"keep"'] * 3


def test_page_size_is_bounded_and_omissions_are_reported():
    dataset = datatools.convert((np.stack([generate_noise(0)] * 1200), np.arange(1200) % 2))
    text = render_page(dataset, [None] * 1200).decode()
    assert text.count("<article") == 1000
    assert "Not shown: 200 less likely errors" in text
    assert "<script" not in render_page(dataset, []).decode()
