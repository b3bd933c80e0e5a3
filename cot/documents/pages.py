"""Render HTML pages from the Jinja templates in `templates/`."""

from base64 import b64encode
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_ENVIRONMENT = Environment(
    loader=PackageLoader("cot.documents"),
    autoescape=True,  # a value may come from a model or from a student
    undefined=StrictUndefined,
)
_ENVIRONMENT.filters["svg_url"] = lambda svg: "data:image/svg+xml;base64," + b64encode(svg).decode()


def render_template(template: str, **values: Any) -> bytes:
    return _ENVIRONMENT.get_template(template).render(values).encode(errors="replace")
