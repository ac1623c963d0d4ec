"""Filling a page's template. Every value is escaped, so a user's text stays text."""

import re
from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from data_tools.base.output import write_text
from dpnn_tf import wording


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def probability(fraction: float) -> str:
    """Word a probability in percent, never rounded to a certainty."""
    if fraction > 0.999:
        return ">99.9%"
    if fraction < 0.001:
        return "<0.1%"
    return f"{wording.percent(fraction)}%"


def with_code(message: str) -> Markup:
    """Escape a message, and set what it has between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(message))))


TEMPLATES = Environment(
    loader=PackageLoader("dpnn_tf.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["wording"] = wording
TEMPLATES.filters |= {
    "percent": wording.percent,
    "probability": probability,
    "counted": wording.counted,
    "with_code": with_code,
}


def write_page(path: Path, template: str, **values: object) -> Path:
    """Fill a template and write it whole."""
    page = TEMPLATES.get_template(template).render(values)
    # A file name that is not UTF-8 arrives with surrogates in it.
    write_text(path, page.encode(errors="replace").decode())
    return path
