"""What every HTML page shares: the templates, and pictures that travel inside the page."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined

TEMPLATES = Environment(
    loader=PackageLoader("kreg_sim.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.policies["json.dumps_kwargs"] = {"sort_keys": True, "separators": (",", ":")}


def inline_png(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()
