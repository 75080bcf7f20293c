"""The data sets that the project does not carry, and the mark for tests that read them."""

import pandas as pd
import pytest

from parity.r import SHARED

DATA = SHARED / "data"

needs_outside_data = pytest.mark.skipif(
    not DATA.is_dir(), reason=f"needs the outside data sets, and {DATA} is absent"
)


def california():
    """Return the predictors and the response of California Housing."""
    homes = pd.read_csv(DATA / "California-Housing.txt")
    return homes.drop(columns="MedianHouseValue"), homes.MedianHouseValue
