"""Combines a conversion's options with the preprocessing already applied to its source."""

from collections.abc import Mapping
from dataclasses import replace

from datatools.conversion.options import ConversionOptions
from datatools.core.manifest import Channels, Manifest, describe_resizes
from datatools.core.records import require_channel_order
from datatools.errors import DataError, OptionRequiredError
from datatools.sources.base import SourceIndex, SplitIndex
from datatools.sources.lmdb import find_owning_manifest
from datatools.storage.preprocessor import Preprocessor


def plan_preprocessing(
    source_index: SourceIndex, options: ConversionOptions, base_manifest: Manifest | None
) -> tuple[Preprocessor, dict[str, Preprocessor]]:
    """Decide what the manifest records, and which steps each split still needs.

    Args:
        source_index: The source.
        options: The options of the conversion.
        base_manifest: The manifest of the data set that is appended to.

    Returns:
        The preprocessing from an original image to a record, and each split's remaining steps.

    Raises:
        DataError: No single preprocessing would describe all records.
    """
    splits, is_appending = source_index.splits, base_manifest is not None
    requested = _build_requested_preprocessor(source_index, options, base_manifest)
    applied = {
        split: preprocessor
        for split, index in splits.items()
        if (preprocessor := _find_applied_preprocessor(index))
    }
    resized = {
        split: preprocessor.add_resize(requested.size, requested.fit)
        for split, preprocessor in applied.items()
        if preprocessor.size
    }
    recorded = _merge_resizes(
        splits, requested, resized, is_appending=is_appending, has_fit_option=bool(options.fit)
    )
    recorded = _merge_decoding_settings(splits, recorded, applied, is_appending=is_appending)
    last_resize_only = replace(recorded, size=requested.size, fit=requested.fit, earlier_resizes=())
    split_preprocessors = {
        split: last_resize_only if split in resized or not requested.size else recorded
        for split in splits
    }
    return recorded, split_preprocessors


def validate_channel_orders(
    source_index: SourceIndex, preprocessor: Preprocessor, storage_formats: list[str]
) -> None:
    """Check that the channel order of each split is known wherever the output depends on it.

    Args:
        source_index: The source.
        preprocessor: The preprocessing of the output.
        storage_formats: The formats of the output.

    Raises:
        OptionRequiredError: The order of a split, or of the data set that it joins, is unknown.
    """
    for index in source_index.splits.values():
        # NumPy archives and PNG files are always RGB.
        if preprocessor.channels or storage_formats != ["lmdb"]:
            require_channel_order(index.channels, index.channel_count, index.path)
        if index.channels and not preprocessor.channels:
            raise OptionRequiredError(
                f"the data set's channel order is unknown, so {index.path} cannot be added to it. "
                "Convert it again with --channels rgb or bgr."
            )


def _build_requested_preprocessor(
    source_index: SourceIndex, options: ConversionOptions, base_manifest: Manifest | None
) -> Preprocessor:
    if base_manifest:
        requested = replace(
            Preprocessor.from_manifest(base_manifest),
            size=base_manifest.resize or (base_manifest.shape[:2] if options.resize else None),
            fit=base_manifest.fit or options.fit or "crop",
        )
    else:
        manifest = source_index.manifest
        is_encoded = options.encoded or bool(manifest and manifest.encoded)
        # Raw records keep their channel order if they share one. Files become BGR, as in Caffe.
        channel_orders = {index.channels for index in source_index.splits.values()}
        channels: Channels = "bgr"
        if options.gray or channel_orders == {"gray"}:
            channels = "gray"
        elif len(channel_orders) == 1 and not is_encoded:
            channels = channel_orders.pop()
        size = (options.resize[0], options.resize[1]) if options.resize else None
        requested = Preprocessor(channels, size, options.fit or "crop", is_encoded)
    if options.bit_depth and not requested.bit_depth:
        return replace(requested, bit_depth=options.bit_depth, bit_depth_override=True)
    return requested


def _find_applied_preprocessor(index: SplitIndex) -> Preprocessor | None:
    """Return the preprocessing that produced a split's images, or None if there is none known."""
    if index.holds_records:
        return index.applied_preprocessor
    # The path of a `--folders` copy is its directory, or a split's directory or list inside it.
    path = index.path.resolve()
    manifest = find_owning_manifest(path) or find_owning_manifest(path.parent)
    return Preprocessor.from_manifest(manifest) if manifest else None


def _merge_resizes(
    splits: Mapping[str, SplitIndex],
    requested: Preprocessor,
    resized: Mapping[str, Preprocessor],
    *,
    is_appending: bool,
    has_fit_option: bool,
) -> Preprocessor:
    """Return `requested` with the resize steps of the `resized` splits, which must agree."""
    merged, reference = requested, "the data set" if is_appending else "the other images"
    if resized and not is_appending and not (has_fit_option and len(resized) < len(splits)):
        split, first = next(iter(resized.items()))
        merged = replace(
            merged, size=first.size, fit=first.fit, earlier_resizes=first.earlier_resizes
        )
        reference = str(splits[split].path)
    for split, actual in resized.items():
        is_same = (actual.fit, actual.earlier_resizes) == (merged.fit, merged.earlier_resizes)
        if merged.size and not is_same:
            raise OptionRequiredError(
                f"{splits[split].path} would be resized by {describe_resizes(actual.resizes)}, "
                f"but {reference} by {describe_resizes(merged.resizes)}, and a model needs one "
                "preprocessing. Convert the original images with one --fit."
            )
    return merged


def _merge_decoding_settings(
    splits: Mapping[str, SplitIndex],
    requested: Preprocessor,
    applied: Mapping[str, Preprocessor],
    *,
    is_appending: bool,
) -> Preprocessor:
    """Return `requested` with the bit depth and color profile of the splits already decoded."""
    decoded = {split: applied[split] for split in applied if not splits[split].has_original_files}
    if requested.bit_depth_override and not is_appending and len(decoded) == len(splits):
        raise DataError("--bit-depth applies only to original image files, not to 8-bit records")
    merged = requested
    if decoded and not is_appending:
        merged = replace(merged, color_profile=next(iter(decoded.values())).color_profile)
    for split, actual in decoded.items():
        if merged.bit_depth is None:
            merged = replace(
                merged, bit_depth=actual.bit_depth, bit_depth_override=actual.bit_depth_override
            )
        elif actual.bit_depth not in (None, merged.bit_depth):
            raise DataError(
                f"{splits[split].path} was converted with a bit depth of {actual.bit_depth}, but "
                f"the other images have {merged.bit_depth}. Convert the original images together."
            )
    return merged
