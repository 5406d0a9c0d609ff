"""`caffe test`."""

from collections.abc import Sequence

from trainer.caffe.commands.glog import format_outputs, log_glog
from trainer.caffe.data.factory import DataLayerFactory
from trainer.caffe.net import definitions
from trainer.caffe.net.builder import CaffeNet
from trainer.caffe.net.parameters import ParameterStore
from trainer.caffe.proto.net_pb2 import TEST, NetState
from trainer.caffe.solver.evaluation import build_evaluation, warn_unless_one_pass
from trainer.caffe.solver.weight_files import load_weights
from trainer.data.datasets import Arrays
from trainer.engines.inference import InferenceRunner
from trainer.tasks.metrics import MeanOutputs, compute_metric


def open_net(
    net_filename: str, phase: int, state: NetState, weight_files: Sequence[str] = ()
) -> CaffeNet:
    """Build a net in `phase`, with the level and stages of `state`, and load its weights."""
    definition = definitions.read_net_in_phase(net_filename, phase, state)
    net = CaffeNet(definition, ParameterStore(0), DataLayerFactory(0))
    load_weights(net.parameters, weight_files)
    return net


def score_net(
    net_filename: str, weight_files: Sequence[str], iterations: int, state: NetState
) -> None:
    """Log the test net's outputs for each of `iterations` batches, and then their means."""
    net = open_net(net_filename, TEST, state, weight_files)
    warn_unless_one_pass(net, iterations, "-iterations")
    log_glog(f"Running for {iterations} iterations.", "caffe.cpp:0")

    def log_batch(batch_index: int, outputs: Arrays) -> Arrays:
        for line in format_outputs(net, outputs, weighted=False):
            log_glog(f"Batch {batch_index}, {line}", "caffe.cpp:0")
        return outputs

    evaluation = build_evaluation(net, "test", iterations)
    batches = InferenceRunner.for_model(net.model).evaluate(evaluation, 0)
    means = compute_metric(MeanOutputs(), (log_batch(*batch) for batch in enumerate(batches)))
    log_glog(f"Loss: {means['loss']:g}", "caffe.cpp:0")
    for line in format_outputs(net, means):
        log_glog(line, "caffe.cpp:0")
