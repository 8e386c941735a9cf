"""Where a NADE is trained and scored: on the CPU's kernels, or through PyTorch on a GPU."""

from typing import Any

from nadekit._fitting.objective import Likelihood
from nadekit._networks.mixture import Mixture
from nadekit._networks.shallow_torch import devices
from nadekit._rows import Rows
from nadekit._training.optimizer import Optimizer
from nadekit._typing import Float64


class Device:
    """The CPU."""

    def hold(self, optimizer: Optimizer) -> Optimizer:
        """The optimiser to use from now on, in place of this one."""
        return optimizer

    def likelihood(self, *arguments: Any) -> Likelihood:
        """See `Likelihood`. Its optimiser must come from `hold`."""
        return Likelihood(*arguments)

    def score(self, mixture: Mixture, rows: Rows, n_threads: int) -> Float64:
        return mixture.score(rows, n_threads)


def find_device(name: object) -> Device:
    if isinstance(name, str) and name == "cpu":
        return Device()
    found = devices.find_gpu(name)
    from nadekit._networks.shallow_torch.trainer import GPU

    return GPU(found)
