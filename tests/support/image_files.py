"""Image files that Pillow cannot write, built from their specifications."""

import base64
import struct
import zlib

import numpy as np
from PIL import ImageCms

SRGB_PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Its red primary is sRGB's blue, and the reverse.
SWAPPED_PROFILE = (
    SRGB_PROFILE.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
)

# Both were written by libheif. 16x32, red beside blue, to be rotated a quarter turn clockwise:
ROTATED_HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAcdtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAADRpbG9jAAAAAERAAAIAAQAAAAAB6wABAAAAAAAAAOUAAgAAAAAC0AABAAAAAAAAACQAAAA4aWluZgAAAAAA"
    "AgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAABBmlwcnAAAADl"
    "aXBjbwAAAHVodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAp"
    "QgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbqrprm4CGgwIAAAAyAAAADAIRiAAEABkQBwXPBiQAAABNjb2xybmNseAABAA0A"
    "BoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAAChjbGFwAAAAIAAAAAEAAAAQAAAAAf///+AAAAAC////0AAAAAIAAAAQcGl4"
    "aQAAAAADCAgIAAAACWlyb3QDAAAAGWlwbWEAAAAAAAAAAQABBoECAwWEhgAAABppcmVmAAAAAAAAAA5jZHNjAAIAAQAB"
    "AAABEW1kYXQAAADhKAGvBPIdBAeQcWTS3/yXf///K03sv5LqPDA/s6KH3+B73//xkBRGMjfoLWF5a4oVgXOH4X8n4//J"
    "iUKNncss9wi1pCS6CW83zw81mGYW0Gspte2uW1k5LPTAGDC8WUrnkXV4nsKFxLa9C0BHAcLIcMx3+rGIkvbAiUvU7sLp"
    "M2Cl3j8YsedBLuaqme4jva0lcjt6wrGukNttH1abuKpdErYOweyRG9YYARmG1P/Fk37lV53zz75VmShdkw8cBOznMzqd"
    "+FFVuI7wJd+Nugy/B1aYYP2RqS4c1XxserzrFGQGAAAABkV4aWYAAE1NACoAAAAIAAEBEgADAAAAAQAGAAAAAAAA"
)
# 16x16 of (234, 51, 35), with Display P3's primaries in an nclx box:
DISPLAY_P3_HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAXxtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAACJpbG9jAAAAAERAAAEAAQAAAAABoAABAAAAAAAAADcAAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABo"
    "dmMxAAAAAA5waXRtAAAAAAABAAAA/GlwcnAAAADcaXBjbwAAAHVodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEA"
    "GEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQApQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbqrprm4YGgwIAAAAyAAAAD"
    "AIRiAAEABkQBwXPBiQAAABNjb2xybmNseAAMAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAAChjbGFwAAAAEAAAAAEA"
    "AAAQAAAAAf///9AAAAAC////0AAAAAIAAAAQcGl4aQAAAAADCAgIAAAAGGlwbWEAAAAAAAAAAQABBYECAwWEAAAAP21k"
    "YXQAAAAzKAGvBjIWhzSJIPC/YNf//9VX9l+5ESs1snrhH6Bjx+S3kJGe9F97GFLlPHQg9JxTuc2A"
)


def build_png(values, **chunks):
    """A 16-bit PNG of H, W, C values, with the given chunks before its pixels."""
    values = np.atleast_3d(values)
    height, width, channel_count = values.shape
    color_type = {1: 0, 2: 4, 3: 2, 4: 6}[channel_count]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">2I5B", width, height, 16, color_type, 0, 0, 0)
    content = b"\x89PNG\r\n\x1a\n"
    for name, data in {"IHDR": header, **chunks, "IDAT": zlib.compress(rows), "IEND": b""}.items():
        body = name.encode() + data
        content += struct.pack(">I", len(data)) + body + struct.pack(">I", zlib.crc32(body))
    return content


def build_tiff(values, bits=16, *, order="<", white_is_zero=False, deflate=False, planar=False):
    """A TIFF of H, W, C values, with one strip for each plane."""
    values = np.atleast_3d(values)
    height, width, channel_count = values.shape
    strips = []
    for plane in np.moveaxis(values, 2, 0) if planar else [values.reshape(height, -1)]:
        if bits == 16:
            strip = plane.astype(f"{order}u2").tobytes()
        else:
            digits = (plane[..., None] >> np.arange(bits)[::-1]) & 1
            strip = np.packbits(digits.reshape(height, -1), axis=1).tobytes()
        strips.append(zlib.compress(strip) if deflate else strip)
    lengths = list(map(len, strips))
    tags = {
        256: [width],
        257: [height],
        258: [bits] * channel_count,
        259: [8 if deflate else 1],
        262: [2 if channel_count == 3 else int(not white_is_zero)],
        273: [8 + sum(lengths[:index]) for index in range(len(strips))],
        277: [channel_count],
        278: [height],
        279: lengths,
        284: [1 + planar],
    }
    body, entries = b"".join(strips), b""
    for tag, numbers in tags.items():
        field = struct.pack(f"{order}{len(numbers)}H", *numbers).ljust(4, b"\0")
        if len(field) > 4:
            body, field = body + field, struct.pack(f"{order}I", 8 + len(body))
        entries += struct.pack(f"{order}HHI", tag, 3, len(numbers)) + field
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 8 + len(body))
    return header + body + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def build_netpbm(values, maxval, *, plain=False):
    """A PGM or PPM of H, W, C values, with a `maxval` above 255."""
    values = np.atleast_3d(values)
    height, width, channel_count = values.shape
    magic = {1: 5, 3: 6}[channel_count] - 3 * plain
    text = " ".join(map(str, values.ravel())).encode()
    data = text if plain else values.astype(">u2").tobytes()
    return f"P{magic}\n{width} {height}\n{maxval}\n".encode() + data
