"""The manual's examples run, and its links lead somewhere."""

import re
from importlib.util import find_spec

import pytest

from tests.pages import ROOT, page_imports, run_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if "```py" in page.read_text(encoding="utf-8")]
OPTIONAL = {"mapie", "rioxarray", "shap", "skops"}
"""What pages use that the extra `test` lacks. parity/test_shipping.py runs those pages too."""


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    if absent := [name for name in page_imports(page) & OPTIONAL if not find_spec(name)]:
        pytest.skip(f"needs {', '.join(absent)}")
    monkeypatch.chdir(tmp_path)
    run_page(page)


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted((ROOT / "docs").glob("*/*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
