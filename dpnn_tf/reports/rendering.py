"""Filling a page's template. Every value is escaped, so a user's text stays text."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from data_tools.base.output import write_text
from dpnn_tf import wording


def data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def probability(fraction: float) -> str:
    """In percent, and never rounded to a certainty."""
    if fraction > 0.999:
        return ">99.9%"
    return "<0.1%" if fraction < 0.001 else f"{wording.percent(fraction)}%"


_TEMPLATES = Environment(
    loader=PackageLoader("dpnn_tf.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals["wording"] = wording
_TEMPLATES.filters |= {
    "percent": wording.percent,
    "probability": probability,
    "counted": wording.counted,
}


def write_page(path: Path, template: str, **values: object) -> Path:
    page = _TEMPLATES.get_template(template).render(values)
    # A file name that is not UTF-8 arrives with surrogates in it.
    write_text(path, page.encode(errors="replace").decode())
    return path
