"""The manual's examples run, its links lead somewhere, and its reference is complete."""

import inspect
import re
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest

from tests.pages import ROOT, page_imports, run_page

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_EXAMPLES = [
    page
    for page in PAGES
    # tests/test_lessons.py runs the lessons.
    if page.parent.name != "lessons" and "```py" in page.read_text(encoding="utf-8")
]
OPTIONAL = {"mapie", "rioxarray", "shap", "skops"}
"""What pages use that the extra `test` lacks. parity/test_shipping.py runs those pages too."""
_PARTS = ("", ".caret", ".pROC", ".ROCR", ".sklearn", ".tidymodels")
MODULES = [f"pyrandomforest{end}" for end in _PARTS]


def page_id(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=page_id)
def test_examples_run(page, tmp_path, monkeypatch):
    if absent := [name for name in page_imports(page) & OPTIONAL if not find_spec(name)]:
        pytest.skip(f"needs {', '.join(absent)}")
    monkeypatch.chdir(tmp_path)
    run_page(page)


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def public_objects(module_name):
    module = import_module(module_name)
    found = {name: getattr(module, name) for name in module.__all__}
    # tidymodels' methods are shown with their classes, and its selectors and metrics in tables.
    return {k: each for k, each in found.items() if "." not in getattr(each, "__qualname__", ".")}


@pytest.fixture(scope="module")
def reference():
    """Map each object that the reference shows to the text of its page."""
    texts = [page.read_text(encoding="utf-8") for page in PAGES if page.parent.name == "reference"]
    return {
        resolve_name(path): text
        for text in texts
        for path in re.findall(r"^::: (\S+)$", text, re.MULTILINE)
    }


@pytest.mark.parametrize("module", MODULES)
def test_the_reference_shows_every_public_name(module, reference):
    assert [name for name, each in public_objects(module).items() if each not in reference] == []


@pytest.mark.parametrize("module", MODULES)
def test_every_public_name_has_an_example(module):
    assert [
        name for name, each in public_objects(module).items() if ">>>" not in each.__doc__
    ] == []


@pytest.mark.parametrize("module", MODULES)
def test_every_argument_is_described(module, reference):
    undescribed = []
    for name, each in public_objects(module).items():
        if inspect.isclass(each) and not hasattr(each, "get_params"):
            continue  # Users build estimators, but no other class.
        prose = each.__doc__.split(">>>")[0] + reference[each]
        undescribed += [
            f"{name}({argument})"
            for argument in inspect.signature(each).parameters
            if not re.search(rf"`{argument}[`=]|^ +[\w, *]*\b{argument}\b[\w, ]*:", prose, re.M)
        ]
    assert undescribed == []
