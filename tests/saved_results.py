"""Comparing results and their folders."""

from pathlib import Path

import pandas as pd


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock"}


def assert_close(result, expected):
    pd.testing.assert_frame_equal(result.summary, expected.summary, rtol=1e-9, atol=1e-15)
