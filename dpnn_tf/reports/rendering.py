"""Filling a template. Every value is escaped, so a user's text stays text."""

from jinja2 import Environment, PackageLoader, StrictUndefined

_TEMPLATES = Environment(
    loader=PackageLoader("dpnn_tf.reports"), autoescape=True, undefined=StrictUndefined
)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
