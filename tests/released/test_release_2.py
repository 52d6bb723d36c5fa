"""What 2.0.0 saved opens whole, and its programs give what they gave."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cliqueml as cq
from tests.released import programs_2_0 as programs
from tests.samples import assert_close

SAVED = Path(__file__).with_name("2.0.0")


@pytest.mark.parametrize("name", programs.EXPLANATIONS)
def test_a_program_and_its_file_give_what_the_release_gave(name):
    saved = cq.load(SAVED / f"{name}.clique")
    with np.load(SAVED / "arrays.npz") as arrays:
        for explanation, tolerance in ((saved, 1e-9), (programs.EXPLANATIONS[name](), 1e-4)):
            answers = programs.answers(explanation)
            assert {f"{name}-{key}" for key in answers} == {k for k in arrays if k.startswith(name)}
            for key, answer in answers.items():
                assert_close(answer, arrays[f"{name}-{key}"], tolerance)
    assert "total (+2 tied)" in cq.report(saved)


def test_a_streamed_folder_opens_and_holds_what_a_new_run_gives():
    saved = Path(shutil.copytree(SAVED / "streamed", "saved"))
    now = programs.stream(Path())
    for part in ("", "_effects", "_shapley", "_together"):
        assert_close(pd.read_parquet(now / part), pd.read_parquet(saved / part))
    sample = cq.load(saved / "_sample.clique")
    assert_close(sample.values, pd.read_parquet(saved).drop(columns="row"))
