"""Smooth images that survive JPEG, their re-saved copies, and look-alike frames."""

import numpy as np
from PIL import Image

from tests.support.data import write_files
from tests.support.images import encode_file, generate_noise


def make_photo(photo_id):
    return np.asarray(Image.fromarray(generate_noise(photo_id, 5, 5)).resize((32, 32)))


def write_photos(directory, photo_ids, qualities=(), original=True):
    """Write `N.png` if `original`, and `N.qQ.jpg` for each quality Q."""
    contents = {}
    for photo_id in photo_ids:
        photo = make_photo(photo_id)
        if original:
            contents[f"{photo_id}.png"] = encode_file(photo)
        for quality in qualities:
            contents[f"{photo_id}.q{quality}.jpg"] = encode_file(photo, "JPEG", quality=quality)
    return write_files(directory, contents)


def make_video(seed, frame_count, motion):
    """Frames with sensor noise that fade by `motion` / 200 from one scene to another."""
    start, end = (make_photo(1000 + 2 * seed + offset).astype(float) for offset in (0, 1))
    weights = motion * np.arange(frame_count)[:, None, None, None] / 200
    frames = start + weights * (end - start)
    frames += np.random.default_rng(seed).normal(0, 1, frames.shape)
    return frames.round().clip(0, 255).astype(np.uint8)
