"""Flips 5% of the training labels, and scores `find_label_errors` and cleanlab on finding them.

    python -m benchmarks.label_flips SEED_COUNT RECIPE DATASET [STEPS]

Prints a JSON list with an entry for each seed. The test labels stay correct.
"""

import json
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import datatools
import trainer

_FLIP_RATE = 0.05
_FIRST_SEED = 100  # The constants of the scoring were chosen on lower seeds.


def score_flags(is_flagged: NDArray[np.bool_], is_flipped: NDArray[np.bool_]) -> dict[str, float]:
    hit_count = (is_flagged & is_flipped).sum()
    f1 = 2 * hit_count / (is_flagged.sum() + is_flipped.sum())
    return {"recall": hit_count / is_flipped.sum(), "f1": f1}


def measure_seed(seed: int, recipe: str, data: str, steps: int | None, out: Path) -> dict[str, Any]:
    dataset, generator = datatools.open_dataset(data), np.random.default_rng(seed)
    classes, labels = dataset.manifest.classes, dataset.records("train").labels
    is_flipped = generator.permutation(len(labels)) < round(_FLIP_RATE * len(labels))
    labels = (labels + is_flipped * generator.integers(1, len(classes), len(labels))) % len(classes)
    rows = [f"train,{index},{classes[labels[index]]}\n" for index in np.flatnonzero(is_flipped)]
    (out / "flips.csv").write_text("split,index,new_label\n" + "".join(rows), encoding="utf-8")
    noisy = datatools.convert(data, relabel=out / "flips.csv", out=out / "noisy").path

    result = trainer.find_label_errors(recipe, data=noisy, steps=steps, csv=out / "fixes.csv")
    fixed = datatools.convert(noisy, relabel=out / "fixes.csv", out=out / "fixed").path
    indices = [error.index for error in result.label_errors if error.split == "train"]
    scores = {
        "ours": score_flags(np.isin(np.arange(len(labels)), indices), is_flipped),
        "test_accuracies": [
            trainer.run(recipe, data=path, steps=steps, out=path / "run").test_accuracy
            for path in (noisy, fixed)
        ],
    }
    if find_spec("cleanlab"):
        from cleanlab.filter import find_label_issues

        is_flagged = find_label_issues(labels, result.probabilities["train"], n_jobs=1)
        scores["cleanlab"] = score_flags(is_flagged, is_flipped)
    return scores


def main(seed_count: str, recipe: str, data: str, steps: str = "") -> None:
    results = []
    for seed in range(_FIRST_SEED, _FIRST_SEED + int(seed_count)):
        with tempfile.TemporaryDirectory() as directory:
            results.append(
                measure_seed(seed, recipe, data, int(steps or 0) or None, Path(directory))
            )
    print(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
