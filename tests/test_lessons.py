"""The lessons that need no outside file run, print their figures and draw their pictures."""

import matplotlib.pyplot as plt
import pytest

from tests.pages import ROOT, run_page

LESSONS = sorted((ROOT / "docs" / "lessons").glob("[0-9]*.md"))


def reads_a_file(page):
    return "read_csv" in page.read_text(encoding="utf-8")


def run_lesson(page, namespace=None):
    namespace = run_page(page, namespace)
    assert len(plt.get_fignums()) == page.read_text(encoding="utf-8").count("](images/") > 0
    return namespace


@pytest.mark.filterwarnings("ignore:The response has five or fewer")
@pytest.mark.parametrize(
    "page", [page for page in LESSONS if not reads_a_file(page)], ids=lambda page: page.stem
)
def test_lesson(page):
    run_lesson(page)
