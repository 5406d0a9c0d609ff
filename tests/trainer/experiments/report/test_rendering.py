"""The report renders in a browser, and its command repeats the run."""

import shlex
import shutil
from pathlib import Path

import pytest

import trainer
from tests.support.inference_project import CLASS_NAMES, create_photo_run
from tests.support.prototxt import write_file
from tests.support.training import LINEAR_RECIPE, create_tiny_cifar, invoke_trainer, write_recipe
from trainer.experiments.report.rerun import format_rerun_command

PROBE_PAGE = """<iframe src="report.html" width="380"></iframe><pre></pre><script>onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    sections: all("main > [id]").map(section => section.id),
    classes: all(".confusion")[0].innerText,
    mistakes: all("#mistakes figcaption small").map(caption => caption.textContent),
    areSettingsFolded: !all("#settings table")[0].checkVisibility(),
    settings: all("#settings tr th:first-child").map(cell => cell.textContent),
    imageWidths: all("img").map(image => image.naturalWidth),
    curveLengths: all("polyline").map(line => line.getTotalLength()),
    injectedElementCount: all("#x").length,
    requestCount: frames[0].performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
}</script>"""


def test_report_renders_in_a_browser(browse):
    create_photo_run()
    record_path = Path(shutil.copytree("bgr", "unfinished"), "run.json")
    record = record_path.read_text().replace('"finished"', '"running"')
    write_file(record_path, record.replace('"base": 0.01', '"base": 0.5'))
    assert invoke_trainer("report", "bgr", "unfinished", "--out", "report.html").exit_code == 0
    page = browse(PROBE_PAGE)
    assert all(name in page["classes"] for name in CLASS_NAMES)
    assert page["sections"] == ["result", "mistakes", "curves", "classes", "settings"]
    assert page["mistakes"] and all(Path("photos", path).is_file() for path in page["mistakes"])
    assert (page["settings"], page["areSettingsFolded"]) == (["", "schedule.base"], True)
    assert set(page["imageWidths"]) == {16}
    assert len(page["curveLengths"]) == 10  # for each run: two accuracies, two losses, the rate
    assert min(page["curveLengths"]) > 100
    assert (page["injectedElementCount"], page["requestCount"], page["overflow"]) == (0, 0, 0)


@pytest.mark.parametrize("device_options", [{}, {"replicas": 2, "tuning": "gpu"}])
def test_rerun_command_repeats_the_run(device_options):
    create_tiny_cifar()
    recipe_file = write_recipe(LINEAR_RECIPE, "my net.py")
    overrides = {"class_weights": {"bird": 2}}
    run = trainer.run(recipe_file, seed=3, overrides=overrides, **device_options)
    arguments = shlex.split(format_rerun_command(run))[1:]
    assert run.weights_sha256 in invoke_trainer(*arguments, "--out=again").stdout
    assert trainer.open_run("again").engine == run.engine
