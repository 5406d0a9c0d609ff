"""Every use of a library's private names, error text or monkey-patching, one module per library.

Each function has a test in `tests/trainer/compat/`. Run those before widening a version range.
"""
