"""Syntax and bytecode digests."""

import hashlib
import os
import subprocess
import sys

from trainer.utils.source_digests import digest_syntax


def test_syntax_digest_has_no_version_specific_parts():
    source = "lambda t: 0"
    tree = (
        "Lambda",
        [
            ("args", ("arguments", [("args", [("arg", [("arg", "t")])])])),
            ("body", "0"),
        ],
    )
    code = eval(compile(source, "<text>", "eval")).__code__
    expected = hashlib.sha256(repr(tree).encode()).hexdigest()
    assert digest_syntax(code, {"<text>": source}) == expected
    assert digest_syntax(code, {"<text>": "lambda t: 1"}) is None  # a file edited since its import


def test_bytecode_digest_is_independent_of_hash_seed():
    script = """
from trainer.utils.source_digests import digest_bytecode
print(digest_bytecode((lambda x: x in {"a", "b", "c", "d"}).__code__))
"""
    command = [sys.executable, "-c", script]
    outputs = {
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    }
    assert len(outputs) == 1
