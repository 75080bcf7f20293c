"""The data sets that the project does not carry, and the mark for tests that read them."""

import pytest

from parity.r import SHARED

DATA = SHARED / "data"

needs_outside_data = pytest.mark.skipif(
    not DATA.is_dir(), reason=f"needs the outside data sets, and {DATA} is absent"
)
