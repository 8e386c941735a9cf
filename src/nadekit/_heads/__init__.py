"""The output distributions. `_kernels/heads` has their compiled log probabilities and samplers."""

from nadekit._heads.base import Head
from nadekit._heads.discrete import BernoulliHead, CategoricalHead
from nadekit._heads.gaussian_mixture import GaussianMixtureHead
from nadekit._heads.grid import GridHead

# A variable gets the first type that supports it.
HEAD_TYPES: list[type[Head]] = [BernoulliHead, CategoricalHead, GridHead, GaussianMixtureHead]
