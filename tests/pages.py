"""Running the examples on a page of the manual."""

import doctest
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent

_BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def page_code(path):
    """Return a page's examples as one script, with each line where it is on the page."""
    text = Path(path).read_text(encoding="utf-8")
    lines = [""] * text.count("\n")
    for block in _BLOCK.finditer(text):
        for place, line in enumerate(block[2].splitlines(), text.count("\n", 0, block.start(2))):
            if block[1] == "python":
                lines[place] = line
            elif line.startswith((">>> ", "... ")):
                lines[place] = line[4:]
    return "\n".join(lines) + "\n"


def page_imports(path):
    """Return the top-level packages that a page's examples import."""
    return set(re.findall(r"^\s*(?:from|import) (\w+)", page_code(path), re.MULTILINE))


def run_page(path, namespace=None, after_block=lambda namespace: None):
    """Run `python` blocks as a script and `pycon` blocks as doctests. Return the namespace."""
    text = Path(path).read_text(encoding="utf-8")
    namespace = {"__name__": "__main__", **(namespace or {})}
    for block in _BLOCK.finditer(text):
        line = text.count("\n", 0, block.start(2))
        if block[1] == "python":
            exec(compile("\n" * line + block[2], str(path), "exec"), namespace)
        else:
            # To doctest, an empty line would end the output.
            examples = re.sub(r"^(?=\n(?!>>> ))", "<BLANKLINE>", block[2], flags=re.MULTILINE)
            test = doctest.DocTestParser().get_doctest(examples, {}, "page", str(path), line)
            test.globs = namespace
            report = []
            flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
            runner = doctest.DocTestRunner(verbose=False, optionflags=flags)
            assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(
                report
            )
        after_block(namespace)
    return namespace
