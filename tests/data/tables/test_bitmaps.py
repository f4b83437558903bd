import numpy as np
import pytest

from foldstack.data.tables import bitmaps


@pytest.mark.parametrize("length", [1, 63, 64, 65, 128, 1000])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_bitmaps_agree_with_arrays_of_booleans_across_words(length, share):
    is_found = np.random.default_rng(length).random(length) < share
    bitmap, totals = bitmaps.pack(is_found), np.cumsum(is_found)

    def marked(bitmap):
        return [place for place in bitmaps.locate(bitmap).tolist() if place < length]

    assert marked(bitmap) == np.flatnonzero(is_found).tolist()
    assert marked(bitmaps.mark_next(bitmap)) == (np.flatnonzero(is_found[:-1]) + 1).tolist()
    assert marked(bitmaps.mark_previous(bitmap)) == np.flatnonzero(is_found[1:]).tolist()
    assert marked(bitmaps.mark_enclosed(bitmap)) == np.flatnonzero(totals % 2).tolist()
    assert bitmaps.count_before(bitmap, np.arange(length)).tolist() == (totals - is_found).tolist()
