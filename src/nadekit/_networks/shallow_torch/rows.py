"""Encoded rows on their way to a device."""

import numpy as np
import torch
from torch import Tensor

from nadekit._rows import Rows
from nadekit._typing import Array

_SHARE_OF_MEMORY = 0.25


def send(rows: Rows, index: Array | slice, device: torch.device) -> tuple[Tensor, Tensor]:
    """`Rows.take`, on the device."""
    if isinstance(rows.codes, np.ndarray) and rows.encode is None:
        cells = rows.codes[index], rows.values[index]  # Bits travel as bytes, and widen there.
    else:
        cells = rows.take(index)
    codes, values = (torch.tensor(np.ascontiguousarray(it), device=device) for it in cells)
    return codes.to(torch.int16), values


class DeviceRows:
    """Rows that are read again and again. They stay on the device, unless they would crowd it."""

    def __init__(self, rows: Rows, device: torch.device) -> None:
        self.rows, self.device = rows, device
        self.kept: list[Tensor] = []
        one_row = send(rows, slice(1), device)
        free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else np.inf
        if len(rows) * sum(it.nbytes for it in one_row) < _SHARE_OF_MEMORY * free:
            self.kept = [it.new_empty((len(rows), it.shape[1])) for it in one_row]
            for part in rows.slices():
                self.kept[0][part], self.kept[1][part] = send(rows, part, device)

    def take(self, index: Array | slice) -> tuple[Tensor, Tensor]:
        if not self.kept:
            return send(self.rows, index, self.device)
        places = index if isinstance(index, slice) else torch.tensor(index, device=self.device)
        return self.kept[0][places], self.kept[1][places]
