"""The share of rows at zero does not depend on how an engine rounds."""

import numpy as np
import pandas as pd
import pytest

from cliqueml._stats.means import Design, moments, summarise, summarise_blocks


def test_a_rounding_residue_counts_as_zero_on_any_scale_and_in_a_stream():
    values = np.tile([0, 0.1 + 0.2 - 0.3, 1e-9, 0.5], 50)[:, None] * [1, 1e-20]
    names = pd.Index(["a", "b"])
    in_memory = summarise(values, Design(np.ones(len(values))), names)
    streamed = summarise_blocks(moments(values)[None], np.ones(1), names)
    assert [*in_memory.share_zero, *streamed.share_zero] == pytest.approx([0.5] * 4)
