"""Streams the rows of `trainer predict` to standard output, as JSON, CSV or a table."""

import csv
import json
import sys
from collections.abc import Iterable
from typing import Any

from datatools.utils.formatting import format_dimensions

type PredictionRows = Iterable[dict[str, Any]]  # results of `Prediction.to_json`


def print_json_rows(rows: PredictionRows) -> None:
    """Print a JSON array, with one row on each line."""
    separator = "["
    for row in rows:
        sys.stdout.write(f"{separator}\n  {json.dumps(row, ensure_ascii=False)}")
        separator = ","
    sys.stdout.write("[]\n" if separator == "[" else "\n]\n")


def print_csv_rows(rows: PredictionRows) -> None:
    """Print CSV with a header. Each tag, regression output and blob value has a column."""
    writer = csv.writer(sys.stdout)
    for row_index, row in enumerate(rows):
        cells = [
            (name, ";".join(value) if name == "classes" else value)
            for name, value in row.items()
            if not isinstance(value, dict) and name != "top_k"
        ]
        cells += [
            (f"{name}_{rank}", ranked_class[name])
            for rank, ranked_class in enumerate(row.get("top_k", ()), 1)
            for name in ("class", "probability")
        ]
        cells += (row.get("probabilities") or row.get("values") or {}).items()
        for name, blob in row.get("outputs", {}).items():
            values = _to_object_array(blob).ravel()
            cells += [
                (f"{name}[{index}]" if len(values) > 1 else name, value)
                for index, value in enumerate(values)
            ]
        if row_index == 0:
            writer.writerow(_escape_formula(name) for name, _ in cells)
        writer.writerow(_escape_formula(value) for _, value in cells)


def print_table_rows(rows: PredictionRows) -> None:
    """Print each image's class, tags or values and its path, followed by any output blobs."""
    for row in rows:
        prediction = _format_class(row) if "class" in row else ""
        if "top_k" in row:
            prediction = "".join(map(_format_class, row["top_k"]))
        elif "classes" in row:
            tags = ", ".join(f"{tag} {row['probabilities'][tag]:.0%}" for tag in row["classes"])
            prediction = f"{tags or '(no tags)':<32}  "
        elif "values" in row:
            prediction = "".join(f"{name} {x!s:<12}  " for name, x in row["values"].items())
        sys.stdout.write(f"{prediction}{row['path']}\n")
        for name, blob in row.get("outputs", {}).items():
            array = _to_object_array(blob)
            shape = f" ({format_dimensions(array.shape)})" if array.ndim > 1 else ""
            values = " ".join("nan" if value is None else str(value) for value in array.flat)
            sys.stdout.write(f"  {name}{shape}: {values}\n")


def _format_class(row: dict[str, Any]) -> str:
    return f"{row['probability']:7.2%}  {row['class']:<16}  "


def _escape_formula(cell: object) -> object:
    """Quote a cell that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def _to_object_array(nested_lists: Any) -> Any:
    import numpy as np  # `--help` must not load it

    return np.array(nested_lists, object)
