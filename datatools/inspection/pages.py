"""Renders self-contained HTML pages from Jinja2 templates that extend `templates/base.html`."""

import base64
import io
from collections.abc import Sequence
from typing import Any

from PIL import Image

from datatools.utils.formatting import pluralize

HTML_SUFFIXES = (".html", ".htm")
_MAX_PNG_PIXELS = 48 * 48  # larger images are embedded as JPEG


def render_page(package_name: str | Sequence[str], template_name: str, /, **context: Any) -> bytes:
    """Render a template with autoescaping.

    Templates can use the filters `data_url`, `pluralize` and `thousands`.

    Args:
        package_name: The package or packages whose `templates` directories have the templates.
        template_name: The template's file name.
        **context: The template's variables.

    Returns:
        The page in UTF-8. Surrogates, as in undecodable file names, become question marks.
    """
    import jinja2  # on first use, to keep start-up fast

    package_names = [package_name] if isinstance(package_name, str) else package_name
    loaders = [jinja2.PackageLoader(name) for name in (*package_names, __package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        data_url=_encode_data_url, pluralize=pluralize, thousands="{:,}".format
    )
    return environment.get_template(template_name).render(context).encode(errors="replace")


def _encode_data_url(image: Image.Image) -> str:
    image_format = "png" if image.width * image.height <= _MAX_PNG_PIXELS else "jpeg"
    buffer = io.BytesIO()
    image.save(buffer, image_format, quality=80)
    return f"data:image/{image_format};base64,{base64.b64encode(buffer.getvalue()).decode()}"
