"""help() shows signatures that a reader can take in."""

import inspect
import pydoc
import re

import pyrandomforest


def test_no_public_signature_spells_out_a_module_or_an_alias():
    public = (getattr(pyrandomforest, name) for name in pyrandomforest.__all__)
    texts = {f.__name__: str(inspect.signature(f)) for f in public if inspect.isfunction(f)}
    expanded = re.compile(r"numpy\.|pyrandomforest\.|_Supports|dtype\[| at 0x")
    assert [name for name, text in texts.items() if expanded.search(text)] == []
    assert "mean: ArrayLike = 0.0" in pydoc.render_doc(pyrandomforest.rnorm)
