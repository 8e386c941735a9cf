"""Where a network is trained and scored: on the CPU's kernels, or through PyTorch on a GPU."""

from typing import Any

from nadekit._networks.mixture import Mixture
from nadekit._networks.objective import Likelihood
from nadekit._networks.shallow_torch import devices
from nadekit._rows import Rows
from nadekit._typing import Float64


def find_device(name: object) -> Any:
    """The PyTorch device that the `device` setting names, or None for the CPU."""
    return None if isinstance(name, str) and name == "cpu" else devices.find_gpu(name)


def likelihood_on(device: Any, *arguments: Any) -> Likelihood:
    """A `Likelihood` of these arguments that runs on a device from `find_device`."""
    if device is None:
        return Likelihood(*arguments)
    from nadekit._networks.shallow_torch.trainer import DeviceLikelihood

    return DeviceLikelihood(device, *arguments)


def score_on(device: Any, mixture: Mixture, rows: Rows, n_threads: int) -> Float64:
    """`Mixture.score`, on a device from `find_device`."""
    if device is None:
        return mixture.score(rows, n_threads)
    from nadekit._networks.shallow_torch.trainer import score_mixture

    return score_mixture(device, mixture, rows)
