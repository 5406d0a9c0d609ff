"""The private parts of Keras behave as `trainer.compat.keras` assumes."""

import subprocess
import sys

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers

from trainer.compat import keras as compat


class Wrapper(keras.Layer):
    def __init__(self):
        super().__init__()
        self.counter = self.add_weight((), "zeros", trainable=False)
        self.scale = self.add_weight((), "ones")
        self.dense = layers.Dense(2)
        self.dense.build((None, 2))


def build_sequential(*stack):
    return keras.Sequential([keras.Input((2,)), *stack])


def build_functional(*stack, dtype="float32"):
    x = inputs = keras.Input((2,), dtype=dtype)
    for layer in stack:
        x = layer(x)
    return keras.Model(inputs, x)


def run_with_jax_backend(script):
    prefix = "import os, sys\nos.environ['KERAS_BACKEND'] = 'jax'\nsys.modules['tensorflow'] = None"
    imports = "import keras, numpy as np\nfrom trainer.compat import keras as compat"
    subprocess.run([sys.executable, "-c", f"{prefix}\n{imports}\n{script}"], check=True)


def test_only_a_plain_functional_model_is_functional():
    model = build_functional(layers.ReLU())
    subclassed = type("Subclassed", (keras.Model,), {})(model.inputs, model.outputs)
    assert compat.is_functional_model(model)
    assert not compat.is_functional_model(subclassed)
    assert not compat.is_functional_model(build_sequential(layers.ReLU()))


@pytest.mark.parametrize("build", [build_sequential, build_functional])
def test_graph_depth_counts_chained_layers(build):
    assert compat.get_graph_depth(build(layers.ReLU(), layers.ReLU(), layers.ReLU())) == 3
    assert compat.get_graph_depth(keras.Sequential()) == 0


def test_tensor_source_identifies_the_call_of_a_shared_layer():
    layer, inputs = layers.ReLU(), keras.Input((2,))
    assert compat.count_operation_calls(layer) == 0
    first = layer(inputs)
    second = layer(first)
    assert compat.count_operation_calls(layer) == 2
    assert compat.get_tensor_source(second) == (layer, 1, 0)
    call = compat.get_operation_call(layer, 1)
    assert call.inputs[0] is first
    assert call.outputs[0] is second


def test_run_graph_passes_arbitrary_values_between_layers():
    model = build_functional(layers.ReLU(name="a"), layers.ReLU(name="b"))
    assert compat.run_graph(model, "x", lambda layer, x: f"{layer.name}({x})") == "b(a(x))"


def test_set_input_dtype_stops_the_cast_and_is_serialized():
    model = build_functional(layers.Identity(), dtype="float16")
    compat.set_input_dtype(model.inputs[0], "float32")
    values = np.full((1, 2), 1.0001, np.float32)
    np.testing.assert_array_equal(model(values), values)
    assert model.layers[0].get_config()["dtype"] == "float32"


def test_child_layers_are_direct_and_flattened_layers_are_recursive():
    outer, inner = Wrapper(), Wrapper()
    outer.inner = inner
    assert compat.list_child_layers(outer) == [outer.dense, inner]
    assert set(compat.flatten_layers(outer)) == {outer, outer.dense, inner, inner.dense}


def test_direct_weights_exclude_those_of_children():
    layer = Wrapper()
    assert list(map(id, compat.list_direct_weights(layer))) == [id(layer.scale), id(layer.counter)]
    assert list(map(id, compat.list_direct_non_trainable_weights(layer))) == [id(layer.counter)]


def test_build_with_variables_shares_them():
    layer, variables = layers.Dense(1), [keras.Variable([[2.0]]), keras.Variable([3.0])]
    compat.build_with_variables(layer, (None, 1), variables)
    variables[1].assign([4.0])
    assert layer(np.ones((1, 1))).numpy().item() == 6
    assert len(layer.weights) == 2


def test_override_methods_applies_only_within_the_block():
    layer, inputs = layers.ReLU(), np.float32([[-1, 1]])
    with compat.override_methods("call", [(layer, lambda x: x * 2)]):
        np.testing.assert_array_equal(layer(inputs), [[-2, 2]])
    np.testing.assert_array_equal(layer(inputs), [[0, 1]])


def test_disable_name_scopes_removes_layer_names_from_operations():
    layer = layers.ReLU(name="marker")

    def has_layer_name():
        graph = tf.function(lambda x: layer(x)).get_concrete_function(tf.ones((1, 2))).graph
        return any("marker" in operation.name for operation in graph.get_operations())

    with compat.disable_name_scopes():
        assert not has_layer_name()
    assert has_layer_name()


def test_cast_variable_keeps_the_value():
    variable = keras.Variable([1.5], dtype="float16")
    compat.cast_variable(variable, "float32")
    assert (variable.dtype, variable.value.dtype) == ("float32", tf.float32)
    assert variable.numpy() == [1.5]


def test_set_backend_variable_redirects_assignments():
    variable, storage = keras.Variable(1.0), tf.Variable(2.0)
    compat.set_backend_variable(variable, storage)
    variable.assign_add(1.0)
    assert storage.numpy() == 3


def test_explicit_dtype_policy_is_none_until_set():
    keras.backend.clear_session(free_memory=False)
    assert compat.get_explicit_dtype_policy() is None
    keras.config.set_dtype_policy(policy := keras.DTypePolicy("float32"))
    assert compat.get_explicit_dtype_policy() is policy


def test_intercepted_dtype_policy_reaches_new_layers():
    with compat.intercept_dtype_policy(lambda _: keras.DTypePolicy("mixed_float16")):
        assert layers.Dense(1).compute_dtype == "float16"
    assert layers.Dense(1).compute_dtype == "float32"


def test_global_seed_generator_serves_calls_without_a_seed():
    generator = keras.random.SeedGenerator(7)
    previous = compat.swap_global_seed_generator(generator)
    actual = keras.random.normal((3,))
    assert compat.swap_global_seed_generator(previous) is generator
    expected = keras.random.normal((3,), seed=keras.random.SeedGenerator(7))
    np.testing.assert_array_equal(actual, expected)


def test_seed_states_are_those_of_random_layers():
    model = build_sequential(layers.BatchNormalization(), dropout := layers.Dropout(0.5))
    [state] = compat.list_seed_states(model)
    assert state is dropout.seed_generator.state


def test_cached_tensorflow_availability_prevents_a_later_import():
    run_with_jax_backend("""
compat.cache_tensorflow_availability()
del sys.modules["tensorflow"]
keras.layers.Resizing(2, 2)(np.ones((1, 4, 4, 1)))
assert "tensorflow" not in sys.modules
""")


def test_flat_jax_sampling_gives_the_same_values():
    run_with_jax_backend("""
from keras.src.backend.jax import random
compat.flatten_jax_random_sampling()
for name, options in [
    ("uniform", {"minval": -0.3, "maxval": 0.7}),
    ("normal", {"stddev": 0.2}),
    ("normal", {"mean": np.arange(5.0)}),
    ("truncated_normal", {"mean": 1.0}),
]:
    expected = getattr(random, name).__wrapped__((3, 2, 5), seed=7, **options)
    actual = getattr(keras.random, name)((3, 2, 5), seed=7, **options)
    np.testing.assert_array_equal(actual, expected, strict=True)
""")


def test_adam_slots_follow_the_iteration_counter_and_learning_rate():
    optimizer, variables = optimizers.Adam(beta_1=0.5), [keras.Variable([1.0]) for _ in range(2)]
    optimizer.apply([tf.constant([2.0]), tf.constant([4.0])], variables)
    assert compat.get_variable_index(optimizer, variables[1]) == 1
    slots = compat.get_adam_slots(optimizer, variables[1])
    np.testing.assert_allclose([slot.numpy() for slot in slots], [[2], [0.016]], rtol=1e-4)
    assert optimizer.variables[compat.ITERATIONS_INDEX].numpy() == 1
    assert list(map(id, optimizer.variables[compat.FIRST_SLOT_INDEX + 2 :])) == list(map(id, slots))


def test_learning_rate_source_is_the_schedule_or_a_variable():
    schedule = optimizers.schedules.CosineDecay(0.1, 10)
    assert compat.get_learning_rate_source(optimizers.SGD(schedule)) is schedule
    assert isinstance(compat.get_learning_rate_source(optimizers.SGD(0.1)), keras.Variable)


def test_weight_decay_exclusions_transfer_to_another_optimizer():
    source, target = (optimizers.SGD(1.0, weight_decay=0.5) for _ in range(2))
    assert compat.get_weight_decay_exclusion_pattern(source) is None
    source.exclude_from_weight_decay(var_names=["bias"])
    assert compat.get_weight_decay_exclusion_pattern(source).pattern == "bias"
    compat.set_weight_decay_exclusions(target, compat.get_weight_decay_exclusions(source))
    variables = [keras.Variable(1.0, name=name) for name in ("kernel", "bias")]
    target.apply([tf.constant(0.0)] * 2, variables)
    assert [variable.numpy() for variable in variables] == [0.5, 1]


def test_orthogonalizer_moves_singular_values_near_one():
    matrix = compat.create_orthogonalizer()(np.diag(np.float32([10, 1, 0.2])), 5)
    np.testing.assert_allclose(np.linalg.svdvals(matrix), 1, atol=0.35)


def test_replica_local_optimizer_does_not_sum_gradients():
    strategy = tf.distribute.MirroredStrategy(
        ["/cpu:0", "/cpu:1"], tf.distribute.ReductionToOneDevice()
    )
    with strategy.scope():
        variable, optimizer = keras.Variable(0.0), optimizers.SGD(1.0)
        compat.disable_cross_replica_updates(optimizer)
        optimizer.build([variable])
        for state in (variable, *optimizer.variables):
            compat.set_backend_variable(state, tf.Variable(state.numpy()))
    strategy.run(tf.function(lambda: optimizer.apply([tf.constant(1.0)], [variable])))
    assert [copy.numpy() for copy in strategy.experimental_local_results(variable.value)] == [
        -1,
        -1,
    ]


def test_hdf5_readers_join_chunks_and_reject_external_links():
    with h5py.File("other.h5", "w") as file:
        file["group/data"] = [1]
    with h5py.File("weights.h5", "w") as file:
        file["group/data"] = [2]
        file.attrs.update(names0=[b"a"], names1=[b"b"])
        file["linked_group"] = h5py.ExternalLink("other.h5", "group")
        file["linked_data"] = h5py.ExternalLink("other.h5", "group/data")
        assert compat.read_hdf5_string_list(file, "names") == ["a", "b"]
        assert compat.get_hdf5_dataset(compat.get_hdf5_group(file, "group"), "data")[0] == 2
        with pytest.raises(ValueError):
            compat.get_hdf5_group(file, "linked_group")
        with pytest.raises(ValueError):
            compat.get_hdf5_dataset(file, "linked_data")


def test_graph_recursion_error_is_distinguished_from_other_recursion():
    def recurse():
        recurse()

    previous_limit = sys.getrecursionlimit()
    sys.setrecursionlimit(300)
    try:
        with pytest.raises(RecursionError) as graph_error:
            build_functional(*(layers.ReLU() for _ in range(300)))
        with pytest.raises(RecursionError) as other_error:
            recurse()
    finally:
        sys.setrecursionlimit(previous_limit)
    assert compat.is_graph_recursion_error(graph_error.value)
    assert not compat.is_graph_recursion_error(other_error.value)


@pytest.mark.parametrize("create_layer", [lambda: layers.Conv2D(1, 5), lambda: layers.MaxPool2D(5)])
def test_input_too_small_error_is_recognized(create_layer):
    with pytest.raises(ValueError) as error:
        create_layer()(keras.Input((2, 2, 1)))
    assert compat.is_input_too_small_error(error.value)
    assert not compat.is_input_too_small_error(ValueError("other"))


def test_load_error_reason_omits_the_config():
    description = keras.saving.serialize_keras_object(layers.Dense(1))
    description["config"]["typo"] = 1
    with pytest.raises(TypeError) as error:
        keras.saving.deserialize_keras_object(description)
    reason = compat.get_load_error_reason(error.value)
    assert "typo" in reason
    assert "kernel_initializer" not in reason
