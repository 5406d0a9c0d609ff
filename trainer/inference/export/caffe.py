"""Exports a run in Caffe's format: translates a Python recipe's model, or copies a solver's."""

from dataclasses import replace

from datatools.errors import DemitasseError
from datatools.utils.log import get_logger
from trainer.caffe.export import exporter
from trainer.caffe.export.metadata import ExportMetadata
from trainer.errors import RecipeError, RunError
from trainer.inference import run_models
from trainer.inference.classifier import Classifier
from trainer.inference.export.checks import require_same_outputs
from trainer.inference.export.writers import ExportJob, PathsByRole
from trainer.inference.loader import resolve_keras_classifier, resolve_run_model
from trainer.inference.predictor import KerasClassifier
from trainer.models import dtype_policies
from trainer.runs.record import Run

logger = get_logger(__name__)

_NOT_A_RUN_MESSAGE = "the model is not from a run; a prototxt is in Caffe's format already"


def write_caffe_files(job: ExportJob) -> PathsByRole:
    """Write the "prototxt", the "caffemodel" and, for a Python recipe's run, the "labels".

    Returns:
        The entries of `job.paths` that were written.

    Raises:
        RecipeError: Caffe cannot express a layer or a transform.
        RunError: The model is not from a run, or the written net gives different outputs.
    """
    try:
        classifier = resolve_keras_classifier(job.model, job.options, "`export`")
    except DemitasseError as error:
        if isinstance(job.model, Classifier):
            raise
        run_model = resolve_run_model(job.model, job.options.get("trust_recipe", False))
        if run_model is None:
            raise RunError(_NOT_A_RUN_MESSAGE) from None
        run, model_file = run_model
        if not run.is_solver:
            exporter.require_no_custom_code(run, model_file)  # --trust-recipe would not help.
        elif isinstance(error, RecipeError) and not job.options.get("weights"):
            # A net with several inputs, for example, is still a valid export.
            logger.info(f"the export does not record how images are prepared: {error}")
            return exporter.copy_solver_files(run, model_file, None, job.paths)
        raise
    if classifier.run is None:
        raise RunError(_NOT_A_RUN_MESSAGE)
    if caffemodel := classifier.weights_file:
        metadata = ExportMetadata(
            classifier.preprocessing, classifier.classes, includes_transforms=False
        )
        return exporter.copy_solver_files(classifier.run, caffemodel, metadata, job.paths)
    _write_translated_model(classifier, classifier.run, job.paths)
    return job.paths


def _write_translated_model(classifier: KerasClassifier, run: Run, paths: PathsByRole) -> None:
    dtype_policies.convert_to_float32(classifier.model)
    mean_image = run_models.read_mean_image(run)
    net = exporter.translate_run(run, classifier.network, classifier.shape, mean_image)
    is_bgr = run.dataset.channels == "bgr"
    preprocessor = classifier.preprocessing
    if is_bgr:
        preprocessor = replace(preprocessor, channels="bgr")
    exporter.write_translated_net(net, preprocessor, classifier.target_names, paths)
    run_export = exporter.load_exported_net(paths, swap_channels=is_bgr)
    (output_name,) = classifier.output_shapes
    require_same_outputs(classifier, lambda images: {output_name: run_export(images)}, "caffe")
