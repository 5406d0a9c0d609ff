"""Orders a model's nodes by sensitivity, and lists growing sets of them to keep in float."""

from collections.abc import Mapping, Sequence

from trainer.inference.export.quantization.base import Node, Plan

# As fractions of the kernels' bytes: those of the nodes that compute in float, in each plan; and
# those that are stored in float, in these plans and then in the larger ones.
_FLOAT_NODE_FRACTIONS = (0.01, 0.03, 0.1, 0.25, 0.5, 1.0)
_FLOAT_KERNEL_FRACTION, _LARGER_KERNEL_FRACTIONS = 0.03, (0.1, 0.25, 0.5)
# From this fraction on, every node without a kernel is float too.
_MIN_KERNELS_ONLY_FRACTION = 0.1
_MAX_HEAD_FRACTION = 0.05
_NODE_COST_FRACTION = 0.001  # A float node without a kernel also takes time.


def list_compact_plans(nodes: Sequence[Node], noise_ratios: Mapping[str, float]) -> list[Plan]:
    """Return distinct plans of nearly equal size, from all int8 to all computation in float.

    Args:
        nodes: A model with at least one kernel, in topological order.
        noise_ratios: For each tensor, `TensorStatistics.estimate_noise_ratio`.
    """
    total_bytes = sum(node.kernel_bytes for node in nodes)

    def compute_priority(node: Node) -> float:
        noise_ratio = max(noise_ratios[name] for name in (*node.inputs, *node.outputs))
        return noise_ratio / (node.kernel_bytes + _NODE_COST_FRACTION * total_bytes)

    float_nodes = set(_find_output_nodes(nodes))
    if sum(node.kernel_bytes for node in float_nodes) > _MAX_HEAD_FRACTION * total_bytes:
        float_nodes = {node for node in float_nodes if not node.kernel_bytes}
    node_sets = [frozenset(node.name for node in float_nodes)]
    ranking = sorted(nodes, key=compute_priority, reverse=True)
    for fraction in _FLOAT_NODE_FRACTIONS:
        max_bytes = fraction * total_bytes
        free_bytes = max(0, max_bytes - sum(node.kernel_bytes for node in float_nodes))
        for node in ranking:
            if node in float_nodes or node.kernel_bytes > max_bytes:
                continue
            if node.kernel_bytes <= free_bytes:
                float_nodes.add(node)
                free_bytes -= node.kernel_bytes
            elif fraction < _MIN_KERNELS_ONLY_FRACTION:
                break
        node_sets.append(frozenset(node.name for node in float_nodes))
    kernel_bytes = _find_kernel_limit(nodes, _FLOAT_KERNEL_FRACTION)
    return [Plan(names, kernel_bytes) for names in dict.fromkeys(node_sets)]


def list_larger_plans(nodes: Sequence[Node]) -> list[Plan]:
    """Return plans that compute in float, and store ever more of the smallest kernels in float."""
    names = frozenset(node.name for node in nodes)
    limits = {_find_kernel_limit(nodes, fraction) for fraction in _LARGER_KERNEL_FRACTIONS}
    limits.discard(_find_kernel_limit(nodes, _FLOAT_KERNEL_FRACTION))
    return [Plan(names, limit) for limit in sorted(limits)]


def _find_kernel_limit(nodes: Sequence[Node], fraction: float) -> int:
    """Return the greatest size up to which the kernels hold at most `fraction` of all bytes."""
    sizes = [node.kernel_bytes for node in nodes if node.kernel_bytes]
    max_bytes = fraction * sum(sizes)
    return max(
        limit for limit in {0, *sizes} if sum(size for size in sizes if size <= limit) <= max_bytes
    )


def _find_output_nodes(nodes: Sequence[Node]) -> list[Node]:
    """Return the nodes that no kernel depends on: the head, and those after it.

    In int8 they would round each probability to 1/256, and make ties between classes.
    """
    kernel_inputs: set[str] = set()
    output_nodes = []
    for node in reversed(nodes):
        is_before_kernel = not kernel_inputs.isdisjoint(node.outputs)
        if is_before_kernel or node.kernel_bytes:
            kernel_inputs.update(node.inputs)
        if not is_before_kernel:
            output_nodes.append(node)
    return output_nodes
