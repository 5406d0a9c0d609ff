"""Compiles a kernel on its first use, and caches the machine code on disk.

Numba's own cache would load its whole compiler, which takes a second in every process.
"""

import hashlib
import inspect
import os
import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import numba
from llvmlite import binding
from numba import types

from datatools.utils import filesystem
from trainer.kernels.native import vectors
from trainer.utils.cache_directories import create_cache_subdirectory

Kernel = Callable[[Any], None]
"""Takes a pointer to a NamedTuple, whose fields are `Pointer`, `Integer` or such tuples.

It must not raise an exception or allocate memory. A closure's variables are its constants.
"""

type IntegerPointer = Any
type BytePointer = Any

_FIELD_TYPES = {
    vectors.Pointer: vectors.POINTER,
    vectors.Integer: types.intp,
    IntegerPointer: types.CPointer(types.intp),
    BytePointer: types.CPointer(types.uint8),
}
_DIGEST_SIZE = hashlib.sha256().digest_size
_LOCK = threading.Lock()
_addresses: dict[tuple[Kernel, type], int] = {}


def load_kernel(kernel: Kernel, argument_class: type) -> int:
    """Return the address of `kernel` as a C function."""
    with _LOCK:
        if (kernel, argument_class) not in _addresses:
            constants = pickle.dumps([argument_class, inspect.getclosurevars(kernel).nonlocals])
            name = f"{kernel.__name__}_{hashlib.sha256(constants).hexdigest()[:16]}"
            engine = _get_execution_engine()
            engine.add_object_file(
                binding.ObjectFileRef.from_data(get_object_code(kernel, argument_class, name))
            )
            engine.finalize_object()
            _addresses[kernel, argument_class] = engine.get_function_address(name)
        return _addresses[kernel, argument_class]


def get_object_code(kernel: Kernel, argument_class: type, name: str) -> bytes:
    """Return an object file that defines `name`, from the cache if an intact one is there."""
    directory = create_cache_subdirectory(
        f"kernels-{_digest_compiler_inputs()}", os.environ.get("NUMBA_CACHE_DIR")
    )
    if directory is None:
        return _compile_kernel(kernel, argument_class, name)
    with suppress(OSError):
        entry = (directory / name).read_bytes()
        if hashlib.sha256(entry[_DIGEST_SIZE:]).digest() == entry[:_DIGEST_SIZE]:
            return entry[_DIGEST_SIZE:]
    code = _compile_kernel(kernel, argument_class, name)
    with suppress(OSError):  # a full disk
        filesystem.write_bytes_atomically(directory / name, hashlib.sha256(code).digest() + code)
    return code


def _compile_kernel(kernel: Kernel, argument_class: type, name: str) -> bytes:
    signature = types.void(types.CPointer(_get_numba_type(argument_class)))
    function = numba.cfunc(signature, error_model="numpy", forceinline=True)(kernel)
    module = binding.parse_assembly(function.inspect_llvm())
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == function.native_name:
            symbol.name = name
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
        else:  # a process that finds the code in the cache has not loaded Numba's runtime
            assert not symbol.name.startswith(("numba", "NRT")), f"{name} uses {symbol.name}"
    code: bytes = _create_target_machine().emit_object(module)
    return code


def _get_numba_type(annotation: Any) -> Any:
    if annotation in _FIELD_TYPES:
        return _FIELD_TYPES[annotation]
    field_types = list(map(_get_numba_type, get_type_hints(annotation).values()))
    return types.BaseTuple.from_types(field_types, annotation)


def _describe_processor() -> dict[str, str]:
    return {
        "cpu": binding.get_host_cpu_name(),
        "features": binding.get_host_cpu_features().flatten(),
    }


def _create_target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(**_describe_processor(), opt=3, jit=True)


@cache
def _get_execution_engine() -> Any:
    return binding.create_mcjit_compiler(binding.parse_assembly(""), _create_target_machine())


@cache
def _digest_compiler_inputs() -> str:
    settings = numba.__version__, binding.get_process_triple(), _describe_processor()
    digest = hashlib.sha256(repr((*settings, vectors.LANE_COUNT)).encode())
    for path in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
