"""Reading a page as a person would: the text of its tables, and the colours of its pictures."""

from io import BytesIO

import numpy as np
from PIL import Image

SCRIPT = "<script>alert(1)</script>"
FORMULA = "=1+1"
MARKUP = '"><img src=x onerror=alert(2)>'
MATHS = r"$\frac{$ 帕金森"


def rows(page, table):
    return page.locator(f"{table} tr").evaluate_all(
        r"rows => rows.map(r => [...r.cells].map(c => c.innerText.replace(/\s+/g, ' ').trim()))"
    )


def pixels(element):
    return np.asarray(Image.open(BytesIO(element.screenshot())).convert("RGB"), int)


def warm(picture):
    return picture[..., 0] - picture[..., 2] > 100


def cold(picture):
    return picture[..., 2] - picture[..., 0] > 70


def centre(mask):
    """From the left and from the top, as shares of the picture."""
    assert mask.any()
    return (np.argwhere(mask).mean(axis=0) / mask.shape)[::-1]
