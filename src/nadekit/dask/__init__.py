"""Fit, score, fill and sample on a Dask cluster. The partitions stay on the workers."""

try:
    import dask.dataframe  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"a cluster needs Dask ({error}). Install nadekit with its dask extra: "
        'pip install ".[dask]" in its folder.'
    ) from error

from nadekit.dask._fitting import fit
from nadekit.dask._partitions import impute, sample, score_samples

__all__ = ["fit", "impute", "sample", "score_samples"]
