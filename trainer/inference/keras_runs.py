"""Opens a Python recipe's run as a KerasClassifier."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from datatools.core.manifest import Channels
from datatools.errors import DataError
from datatools.formats.lmdb_reader import is_lmdb
from datatools.sources.lmdb import infer_lmdb_preprocessor
from datatools.storage.preprocessor import Preprocessor
from trainer.data.transforms import (
    DatasetStatistics,
    Transform,
    TransformPipeline,
    deserialize_transform,
)
from trainer.errors import RunError
from trainer.inference import run_models
from trainer.inference.predictor import KerasClassifier, build_inference_model
from trainer.models import serialization
from trainer.models.output_names import PROBABILITIES
from trainer.runs.directory import KERAS_SUFFIX, get_recipe_copy_path
from trainer.runs.locations import list_data_locations
from trainer.runs.record import RECORD_FILENAME, Run


def open_classifier(
    run: Run, model_file: Path, channels: Channels, trust_recipe: bool
) -> KerasClassifier:
    """Load a run's model, and prepend its evaluation transforms.

    Args:
        run: A Python recipe's run.
        model_file: Its `.keras` or `.weights.h5` file.
        channels: The channel order of the training data, used if the run records none.
        trust_recipe: Whether the recipe may be executed, for custom layers or transforms.

    Raises:
        RunError: A file is damaged, or the run has custom code and `trust_recipe` is false.
    """
    dataset, recipe = run.dataset, run.python_recipe
    if model_file.suffix == KERAS_SUFFIX:
        custom_code = list(map(str, serialization.find_custom_objects(model_file)))
    else:
        custom_code = ["a subclassed model or layer"]
    transforms = _deserialize_transforms(run)
    custom_code += [
        f"the transform {record.type}"
        for record, transform in zip(recipe.transforms, transforms, strict=True)
        if transform is None
    ]
    if not custom_code:
        statistics = DatasetStatistics.from_metadata(run_models.read_mean_image(run), dataset)
        pipeline = TransformPipeline(list(filter(None, transforms)), statistics)
        network = serialization.load_model(model_file)
    elif not trust_recipe:
        raise RunError(
            f"{run.path} uses its recipe's own code: {custom_code[0]}. To run "
            f"{get_recipe_copy_path(run)}, pass --trust-recipe."
        )
    else:
        network, pipeline = run_models.build_from_recipe(run)
        with serialization.translate_read_errors(model_file):
            network.load_weights(model_file)
    # A recipe's model takes RGB, unless the channel order of its data was unknown.
    input_channels = "rgb" if dataset.channels == "bgr" else dataset.channels or channels
    height, width, channel_count = dataset.shape
    target, preprocessor = dataset.target_spec, get_preprocessor(run)
    return KerasClassifier(
        model=build_inference_model(
            network,
            pipeline,
            (height, width, channel_count),
            dataset.dtype,
            output_activation=run.output_activation,
            target=target,
            flips=recipe.test_flips,
            shifts=recipe.test_shifts,
        ),
        network=network,
        apply_transforms=pipeline,
        classes=tuple(dataset.classes),
        preprocessing=replace(preprocessor, channels=input_channels),
        run=run,
        data=dataset.location,
        is_caffe=False,
        target=target,
        is_fit_assumed=dataset.fit is None and preprocessor.fit == "crop",
        class_output=None if target.type == "regression" else PROBABILITIES,
    )


def get_preprocessor(run: Run) -> Preprocessor:
    """Return the preprocessor that made the training records of a Python recipe's run.

    Before format 3 a run recorded no fit for data that came from LMDBs. The fit is then inferred
    from those databases, if they still exist.
    """
    recorded = Preprocessor.from_metadata(run.dataset)
    if run.is_legacy and run.dataset.fit is None:
        for database in _list_source_databases(run):
            with suppress(DataError):
                inferred = infer_lmdb_preprocessor(database)
                if inferred.size == recorded.size and inferred.fit != "crop":
                    return replace(
                        recorded, fit=inferred.fit, earlier_resizes=inferred.earlier_resizes
                    )
    return recorded


def _list_source_databases(run: Run) -> Iterator[Path]:
    """Yield one LMDB of the run's data, and one of the source that it was converted from."""
    for location in filter(None, (run.dataset.location, run.dataset.source)):
        with suppress(DataError, StopIteration):
            path = next(iter(next(list_data_locations(run, location)).values()))
            yield next(filter(is_lmdb, (path, *sorted(path.glob("*")))))


def _deserialize_transforms(run: Run) -> list[Transform | None]:
    """Return the run's transforms, with None for each custom one."""
    try:
        return [deserialize_transform(record) for record in run.python_recipe.transforms]
    except TypeError as error:
        raise RunError(
            f'{run.path / RECORD_FILENAME} is damaged in "recipe.transforms": {error}'
        ) from None
