"""Builds a solver's nets, and the task that trains them."""

import hashlib
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from datatools.utils import filesystem
from trainer.caffe.data.factory import DataLayerFactory, get_source_settings
from trainer.caffe.data.preprocessing import describe_net_preprocessing
from trainer.caffe.net.builder import CaffeNet
from trainer.caffe.net.deploy import build_deploy_net
from trainer.caffe.net.parameters import ParameterStore
from trainer.caffe.proto import weights
from trainer.caffe.solver import evaluation, sharding
from trainer.caffe.solver.optimizers import RuleOptimizerFactory
from trainer.caffe.solver.recipe import SolverRecipe
from trainer.caffe.solver.weight_files import load_weights
from trainer.errors import RecipeError
from trainer.models import serialization
from trainer.runs.directory import CAFFEMODEL_FILENAME, DEPLOY_FILENAME
from trainer.tasks.base import Evaluation, Task


class SolverModel:
    """A solver's training and test nets, built on one set of weights.

    Args:
        recipe: The solver.
        replicas: The number of data-parallel replicas.
        divide: Whether the replicas divide the net's batch. In Caffe, each takes a full batch.
        weight_files: Caffemodels to load in place of the recipe's.

    Attributes:
        train_parameters: The training net's blobs. A solverstate has a history for each.

    Raises:
        RecipeError: A net is invalid, has no loss, or cannot be divided among `replicas`.
    """

    def __init__(
        self,
        recipe: SolverRecipe,
        replicas: int = 1,
        *,
        divide: bool = False,
        weight_files: list[str] | None = None,
    ) -> None:
        self.recipe, self.parameters, self._replicas = recipe, ParameterStore(recipe.seed), replicas
        factory, definition = DataLayerFactory(recipe.seed), recipe.solver.train_net_param
        if divide and replicas > 1:
            definition = sharding.divide_batch_sizes(definition, replicas)
            self.train_net = CaffeNet(definition, self.parameters, factory)
            sharding.require_per_sample_layers(self.train_net)
        else:
            self.train_net = CaffeNet(definition, self.parameters, factory)
        if not self.train_net.has_loss:
            raise RecipeError("the training net has no loss layer, and no loss_weight")
        self.train_parameters = self.parameters.list_unique()
        self.test_nets = [
            CaffeNet(net, self.parameters, factory) for net in recipe.solver.test_net_param
        ]
        for net in (self.train_net, *self.test_nets):
            net.require_compilable()
        all_parameters = self.parameters.list_unique()
        for parameter in all_parameters:
            parameter.variable.trainable = (
                parameter in self.train_parameters and parameter.spec.lr_mult != 0
            )
        # The training model tracks every weight, even those that only a test net uses.
        self.train_net.model.blobs = [parameter.variable for parameter in all_parameters]
        load_weights(self.parameters, recipe.weight_files if weight_files is None else weight_files)

    @property
    def _inference_net(self) -> CaffeNet:
        """The net that the deploy net is derived from."""
        return self.test_nets[0] if self.test_nets else self.train_net

    def build_task(self, *, as_caffe: bool = False) -> Task:
        """Build the task for the training loop.

        Args:
            as_caffe: Test and checkpoint only where the solver says. Otherwise a final test is
                added, and checkpoints have a default interval.

        Raises:
            RecipeError: The net has no trainable weights, or the recipe sets `epochs` for a net
                without a data set.
        """
        recipe, net = self.recipe, self.train_net
        record_count, batch_size = net.data_layers.get_record_count_and_batch_size()
        if recipe.epochs and not record_count:
            raise RecipeError(
                f"epochs={recipe.epochs} cannot be used, because the net reads no data set; set "
                "steps instead"
            )
        if not net.model.trainable_variables:
            raise RecipeError("the training net has no trainable weights")
        parameters_by_id = {
            id(parameter.variable): parameter for parameter in self.train_parameters
        }
        steps_per_epoch = record_count / max(batch_size, 1) / self._replicas / recipe.accumulate
        tests = enumerate(zip(self.test_nets, recipe.test_iter, strict=True))
        return Task(
            model=net.model,
            rebuild_model=None,
            is_caffe_net=True,
            objective=net.compute_objective,
            logged_shapes={output.key: output.shape for output in net.outputs},
            samples=net.data_layers,
            evaluations=tuple(
                self._build_test_evaluation(index, test_net, iterations, runs_at_end=not as_caffe)
                for index, (test_net, iterations) in tests
            ),
            optimizer=RuleOptimizerFactory(recipe.optimizer, parameters_by_id, recipe.accumulate),
            schedule=recipe.schedule,
            batch_size=self._replicas,
            images_per_sample=max(batch_size, 1),
            accumulate=recipe.accumulate,
            steps=recipe.get_step_count(steps_per_epoch),
            seed=recipe.seed,
            checkpoint_every=recipe.checkpoint_every
            if as_caffe
            else recipe.get_checkpoint_interval(steps_per_epoch),
        )

    def _build_test_evaluation(
        self, index: int, net: CaffeNet, iterations: int, *, runs_at_end: bool
    ) -> Evaluation:
        evaluation.warn_unless_one_pass(net, iterations, "test_iter")
        interval = self.recipe.eval_every or 1
        skipped_test_count = 0 if self.recipe.solver.test_initialization else 1

        def get_start_position(step: int) -> int:
            # Caffe's cursor continues from one test to the next.
            return (math.ceil(step / interval) - skipped_test_count) * iterations

        return replace(
            evaluation.build_evaluation(net, _format_test_name(index), iterations),
            objective=partial(evaluation.compute_objective_with_accuracy, net),
            interval=self.recipe.eval_every,
            runs_at_end=runs_at_end,
            get_start_position=get_start_position,
        )

    def describe_data(self, weight_digests: dict[str, str]) -> dict[str, Any]:
        """Return the `data` entry of `run.json`. `weight_digests` is added to its fingerprints."""
        nets = {"train": self.train_net}
        nets |= {_format_test_name(index): net for index, net in enumerate(self.test_nets)}
        fingerprints, mean_digest = {}, hashlib.sha256()
        for name, net in nets.items():
            for index, layer in enumerate(net.data_layers.data_set_layers):
                fingerprints[f"{name}/{index}" if index else name] = layer.fingerprint
            for image_layer in net.data_layers.image_layers:
                mean_digest.update(b"" if image_layer.mean is None else image_layer.mean.tobytes())
        first = self.train_net.definition.layer[0]
        settings = get_source_settings(first)
        name = Path(first.name if settings is None else settings.source).name
        return {
            "location": None,
            "name": name,
            "fingerprints": fingerprints | weight_digests,
            "mean_sha256": mean_digest.hexdigest(),
            "preprocessing": describe_net_preprocessing(self._inference_net.definition),
        }

    def save_model(self, directory: Path, stem: str) -> None:
        """Write the caffemodel and, if there is a deploy net, its prototxt and `{stem}.keras`."""
        train_net, net = self.train_net, self._inference_net
        weights.write_model(
            directory / CAFFEMODEL_FILENAME, train_net.definition, train_net.get_blobs()
        )
        top_shapes = [built.top_shapes for built in net.built_layers]
        if definition := build_deploy_net(net.definition, top_shapes):
            prototxt = text_format.MessageToString(definition, as_utf8=True).encode()
            filesystem.write_bytes_atomically(directory / DEPLOY_FILENAME, prototxt)
            deploy_net = CaffeNet(definition, ParameterStore(0), DataLayerFactory(0))
            deploy_net.parameters.load_blobs(net.get_blobs(), "the trained net")
            serialization.save_model(deploy_net.build_inference_model(), directory, stem)


def _format_test_name(index: int) -> str:
    return f"test{index}" if index else "test"
