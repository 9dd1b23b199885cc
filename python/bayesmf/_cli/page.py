"""Filling the HTML templates."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..io._wording import counted
from .manifest import description


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def render_page(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("bayesmf._cli"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        description=description,
        number=_number,
        thousands="{:,}".format,
        counted=counted,
    )
    return environment.get_template(template).render(values)
