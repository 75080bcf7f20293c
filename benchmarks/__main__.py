"""Run the benchmark's sections, print their tables as Markdown, and keep them as CSV files."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks import tables
from benchmarks.fitting import PATIENCE, fit
from benchmarks.picture import PICTURE, accuracy_picture, picture
from benchmarks.sections import SECTIONS
from benchmarks.workloads import WORKLOADS


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="where the tables are kept")
    add("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
    add("--workloads", nargs="*", choices=WORKLOADS, default=WORKLOADS, help="those to fit")
    add("--patience", type=float, default=PATIENCE, help="seconds past which a fit is scaled")
    add("--picture", type=Path, default=PICTURE, help="the file to draw")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")
    if str(given.folder) in SECTIONS:
        parser.error("name a folder for the tables before the sections")
    given.folder.mkdir(parents=True, exist_ok=True)
    sections = SECTIONS | {
        "fit": partial(fit, given.folder, given.workloads, given.patience),
        "picture": partial(picture, given.folder, given.picture),
        "accuracy_picture": partial(
            accuracy_picture, given.folder, given.picture.with_stem("accuracy")
        ),
    }
    for name in given.sections or sections:
        for title, table in sections[name]():
            tables.save(given.folder, title, table)
            print(f"{title}\n\n{tables.markdown(table)}\n", flush=True)


if __name__ == "__main__":
    main()
