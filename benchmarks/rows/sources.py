"""Conversions of the same images from each type of source, beside one from class directories."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.commands import build_module_command
from benchmarks.harness import Benchmark, BenchmarkConfig, make_command_contender, run_interleaved
from benchmarks.results import ComparisonRow, Target
from datatools.images.decoding import decode_image


def write_sources(list_path: Path, directory: Path) -> dict[str, Path]:
    """Store the images of a Caffe list in each format. The first is the class directories."""
    import pyarrow
    import pyarrow.parquet

    rows = [line.split() for line in list_path.read_text().splitlines()]
    files, labels = [(list_path.parent / n).read_bytes() for n, _ in rows], [n for _, n in rows]
    for (name, label), content in zip(rows, files, strict=True):
        (directory / "images" / label).mkdir(parents=True, exist_ok=True)
        (directory / "images" / label / name).write_bytes(content)
    sources = {"Class directories": directory / "images"}
    for title, archive_format in {"zip": "zip", "tar": "tar", "tar.gz": "gztar"}.items():
        archive = shutil.make_archive(str(directory / "set"), archive_format, directory, "images")
        sources[title] = Path(archive)
    sources |= {"Parquet": directory / "set.parquet", "npz": directory / "set.npz"}
    pyarrow.parquet.write_table(
        pyarrow.table({"image": files, "label": labels}), sources["Parquet"]
    )
    np.savez(sources["npz"], x=[decode_image(content).pixels for content in files], y=labels)
    return sources


def time_source_conversions(config: BenchmarkConfig) -> Iterator[ComparisonRow]:
    sources = write_sources(inputs.write_thumbnail_list(config), config.make_directory())
    contenders = {
        title: make_command_contender(
            [*build_module_command("datatools"), "convert", "--out=out", path], track_memory=True
        )
        for title, path in sources.items()
    }
    peer_summary, *summaries = run_interleaved(config.get_round_count(), contenders).values()
    for summary in summaries:
        yield ComparisonRow("JPEG thumbnails, by source", summary, peer_summary, Target(1))


BENCHMARKS: dict[str, Benchmark] = {"thumbnails": time_source_conversions}
