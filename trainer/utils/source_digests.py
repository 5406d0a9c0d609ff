"""Digests of Python code that ignore comments, layout, line numbers and file names."""

import ast
import hashlib
import linecache
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any

_FUNCTION_NODES = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def digest_python_source(source: bytes) -> str:
    """Digest a module's text. The result may depend on the Python version."""
    with suppress(SyntaxError):
        source = ast.unparse(ast.parse(source)).encode()
    return hashlib.sha256(source).hexdigest()


def digest_value(value: Any) -> str:
    """Digest nested lists and tuples of strings, bytes and numbers."""
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()


def digest_bytecode(code: CodeType) -> str:
    """Digest what a function executes. The result depends on the Python version."""
    arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
    names = code.co_names, code.co_varnames, code.co_freevars
    constants = list(map(_describe_constant, code.co_consts))
    return digest_value((code.co_code, code.co_exceptiontable, arguments, names, constants))


def digest_syntax(code: CodeType, sources: Mapping[str, str | bytes]) -> str | None:
    """Digest a function's syntax tree, which is the same in every Python version.

    Args:
        code: The function's code.
        sources: Texts by file name, which take precedence over the files.

    Returns:
        None if the source is not available, or no longer compiles to `code`.
    """
    source = sources.get(code.co_filename) or "".join(linecache.getlines(code.co_filename))
    functions, compiled = _parse_functions(source)
    if (code.co_firstlineno, digest_bytecode(code)) not in compiled:
        return None
    matches = [node for node in functions if _is_definition_of(node, code)]
    # Of nested lambdas on one line, the innermost that holds every instruction is listed last.
    return digest_value(_describe_node(matches[-1])) if matches else None


def get_cell_sources() -> dict[str, str]:
    """Return the code that exists only in this process, such as a notebook's cells, by name."""
    entries = ((name, entry) for name, entry in linecache.cache.items() if len(entry) == 4)
    return {name: "".join(entry[2]) for name, entry in entries if entry[1] is None}


def list_code_objects(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code of every function and class that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from list_code_objects(constant)


@lru_cache(maxsize=32)
def _parse_functions(source: str | bytes) -> tuple[list[Any], set[tuple[int, str]]]:
    """Return the function nodes, and the first line and bytecode digest of each code object."""
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = ast.parse(source)
            # A notebook compiles each statement by itself, which can give other bytecode.
            modules = [tree, *(ast.Module([statement], []) for statement in tree.body)]
            compiled = [compile(module, "", "exec", dont_inherit=True) for module in modules]
        except SyntaxError, ValueError:
            return [], set()
    codes = (code for module in compiled for code in list_code_objects(module))
    functions = [node for node in ast.walk(tree) if isinstance(node, _FUNCTION_NODES)]
    return functions, {(code.co_firstlineno, digest_bytecode(code)) for code in codes}


def _is_definition_of(node: Any, code: CodeType) -> bool:
    if not isinstance(node, ast.Lambda):
        first_line = min(child.lineno for child in (node, *node.decorator_list))
        return bool(node.name == code.co_name and first_line == code.co_firstlineno)
    if (code.co_name, code.co_firstlineno) != ("<lambda>", node.lineno):
        return False
    body: Any = node.body
    starts = [(line, start) for line, _, start, end in code.co_positions() if line and end]
    span = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return bool(starts) and all(span[0] <= start < span[1] for start in starts)


def _describe_node(node: Any) -> Any:
    """Empty fields are left out, so that one that a later Python adds changes nothing."""
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, list):
        return list(map(_describe_node, node))
    if not isinstance(node, ast.AST):
        return node
    fields = sorted((name, _describe_node(child)) for name, child in ast.iter_fields(node) if child)
    return type(node).__name__, fields


def _describe_constant(constant: Any) -> Any:
    if isinstance(constant, CodeType):
        return digest_bytecode(constant)
    if isinstance(constant, frozenset):
        return sorted(map(repr, constant))
    return repr(constant)
