"""Filling the HTML templates. Every value is escaped, and a page loads nothing and runs nothing."""

import base64
from functools import cache
from importlib.metadata import version
from typing import Any

from fedsc.io.limits import size_text
from fedsc.report.figures import colour


def render(template: str, **values: Any) -> str:
    return str(_environment().get_template(template).render(version=version("fedsc"), **values))


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fedsc.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        colour=colour, size=size_text, embedded=_embedded, number="{:,}".format, percent="{:.1%}".format
    )
    return environment


def _embedded(picture: bytes) -> str:
    kind = "png" if picture.startswith(b"\x89PNG") else "svg+xml"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
