"""Redraw the lessons' pictures from their own code: python -m docs.lessons.draw DATA_FOLDER"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt

from docs.gallery import draw

FOLDER = Path(__file__).parent
FILES = {
    "california_file": "California-Housing.txt",
    "heart_file": "Heart.csv",
    "nonvoters_file": "nonvoters_data.csv",
}


def paths(data_folder):
    """Return the variables that a reader sets before running the lessons."""
    return {name: str(Path(data_folder, file)) for name, file in FILES.items()}


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    plt.switch_backend("Agg")
    for page in sorted(FOLDER.glob("[0-9]*.md")):
        draw(FOLDER, page, paths(sys.argv[1]))
