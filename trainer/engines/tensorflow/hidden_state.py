"""Finds state that TensorFlow keeps outside Keras's variables, by tracing."""

import re
from collections.abc import Callable

import tensorflow as tf

_RANDOM_OPERATION = re.compile(
    r"Random|Multinomial|TruncatedNormal|Rng|^Stateful(?!Partitioned)|SampleDistorted"
)
_ASSIGNMENT = re.compile(r"^Assign\w*VariableOp|^ResourceScatter|^ResourceStridedSliceAssign")


def find_hidden_state(function: Callable[[], object]) -> str | None:
    """Describe the state that `function` uses and a checkpoint would miss, or return None.

    It must run in a `keras.StatelessScope`, so that it assigns no Keras variable in the graph.
    """

    @tf.function(autograph=False)
    def call_without_outputs() -> None:
        function()

    graph_def = call_without_outputs.get_concrete_function().graph.as_graph_def()
    nested_nodes = (node for nested in graph_def.library.function for node in nested.node_def)
    for op_type in sorted({node.op for node in (*graph_def.node, *nested_nodes)}):
        if _RANDOM_OPERATION.search(op_type) and not op_type.startswith("Stateless"):
            return f"draws from tf.random ({op_type})"
        if _ASSIGNMENT.search(op_type):
            return "changes a tf.Variable that is not one of the model's weights"
    return None
