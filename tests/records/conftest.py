import numpy as np
import pandas as pd
import pytest

from simcalib import Index

SIZES = ["S", "M", "L", "XL"]


def make_homes(n=300, seed=0):
    """Every kind of field, all of which follow from the district and the area."""
    rng = np.random.default_rng(seed)
    district, area = rng.integers(4, size=n), rng.normal(100, 25, n)
    days = (area * 40 + rng.normal(0, 200, n)).astype(int)
    return pd.DataFrame(
        {
            "area": area.round(1),
            "district": np.array(["north", "east", "south", "west"])[district],
            "rooms": (area / 25 + rng.normal(0, 0.4, n)).round().astype(int),
            "price": np.exp(district / 2 + rng.normal(0, 0.05, n)) * 1e5,
            "size": pd.Categorical.from_codes(np.digitize(area, [85, 115]), SIZES, ordered=True),
            "garden": (district < 2) ^ (rng.random(n) < 0.05),
            "built": (np.datetime64("1965-01-01") + days).astype("M8[us]"),
            "commute": (10 * district + rng.integers(9, size=n)).astype("m8[m]").astype("m8[us]"),
            "roof": pd.Categorical(rng.choice(["tile", "slate", "flat"], n)),
        }
    )


def with_gaps(frame, share=0.2, seed=1):
    hidden = np.random.default_rng(seed).random(frame.shape) < share
    return frame.astype({"rooms": "Int64", "garden": "boolean"}).mask(hidden, None)


def squared_terms(queries, rows, like=None):
    """The definition, by field: a matrix of the queries by the rows, which is NaN for a gap."""

    def numbers(column):
        if column.dtype == "category":
            return column.cat.codes.where(column.notna()).to_numpy(float)
        if column.dtype.kind in "mM":
            return ((column - (like_of(column)).min()) / pd.Timedelta(days=1)).to_numpy(float)
        return column.to_numpy(float, na_value=np.nan)

    def like_of(column):
        return (rows if like is None else like)[column.name]

    terms = {}
    for name, own in queries.items():
        other = rows[name]
        if other.dtype.kind in "ifmM" or getattr(other.dtype, "ordered", False):
            spread = np.nanstd(numbers(like_of(other)))
            terms[name] = ((numbers(own)[:, None] - numbers(other)) / spread) ** 2
        else:
            a, b = (side.to_numpy(object, na_value=None) for side in (own, other))
            is_known = own.notna().to_numpy()[:, None] & other.notna().to_numpy()
            terms[name] = np.where(is_known, 2.0 * (a[:, None] != b), np.nan)
    return terms


@pytest.fixture(scope="session")
def homes():
    return make_homes()


@pytest.fixture(scope="session")
def gappy(homes):
    return with_gaps(homes)


@pytest.fixture(scope="session")
def index(gappy):
    """No test may write to it."""
    return Index(gappy, metric="mixed")
