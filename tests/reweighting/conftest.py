import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def bits():
    """Noisy copies of three prototypes of 21 bits, and which prototype each came from."""
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=400)
    prototypes = rng.integers(2, size=(3, 21), dtype=np.uint8)
    return prototypes[classes] ^ (rng.random((400, 21)) < 0.15), classes


@pytest.fixture(scope="session")
def parcels():
    """A mixed table with blanks. A parcel is late if it is heavy or goes by sea, but not both."""
    rng = np.random.default_rng(0)
    weight, route = rng.lognormal(size=600).round(3), rng.choice(["air", "sea", "=rail"], 600)
    frame = pl.DataFrame(
        {
            "weight": weight,
            "route": route,
            "items": rng.poisson(3, 600),
            "signed": [None if draw < 0.1 else draw < 0.5 for draw in rng.random(600).tolist()],
            "insured": rng.random(600) < 0.3,
        }
    )
    return frame, np.where((weight > 1) ^ (route == "sea"), "late", "on time")
