"""Draw the pictures of the gallery from that page's own examples: python -m docs.gallery"""

import io
import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

from tests.pages import run_page

PAGE = Path(__file__).parent / "guides" / "gallery.md"


def draw(folder=PAGE.parent, page=PAGE, namespace=None):
    """Save the page's figures, in order, as the images that it shows."""
    names = re.findall(r"!\[.*?\]\((.*?)\)", page.read_text(encoding="utf-8"))
    run_page(page, namespace)
    for name, number in zip(names, plt.get_fignums(), strict=True):
        plt.figure(number).savefig(drawn := io.BytesIO(), dpi=80)
        path = Path(folder, name).resolve()
        path.parent.mkdir(exist_ok=True)
        Image.open(drawn).convert("RGB").quantize(128).save(path, optimize=True)
    plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    draw()
