"""Memory is used again only once no array looks at it."""

import numpy as np

from pyrandomforest._util.pages import PagePool

LENGTH = 1 << 18


def test_an_array_that_has_gone_leaves_its_pages_to_the_next():
    pool = PagePool()
    pool.reserve(LENGTH, np.float64)[:] = 7
    assert (pool.reserve(LENGTH, np.float64) == 7).all()


def test_a_view_keeps_its_pages():
    pool = PagePool()
    view = pool.reserve(LENGTH, np.float64)[:10].reshape(2, 5).view(np.int64)[1]
    view[:] = 7
    pool.reserve(LENGTH, np.float64)[:] = 1
    assert (view == 7).all()


def test_a_longer_array_gets_pages_enough():
    pool = PagePool()
    pool.reserve(LENGTH, np.float64)
    longer = pool.reserve(3 * LENGTH, np.float64)
    longer[:] = 1
    assert longer.sum() == 3 * LENGTH
