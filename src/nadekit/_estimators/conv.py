"""ConvNADE."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nadekit._checks import check_choice, check_number
from nadekit._errors import InputError, Setting
from nadekit._estimators.autograd import AutogradModel
from nadekit._networks.autograd.base import AutogradNetwork
from nadekit._networks.autograd.conv import OrderlessConvNetwork, RasterNetwork


@dataclass(kw_only=True, eq=False, repr=False)
class ConvNADE(AutogradModel):
    """A convolutional NADE of binary images, each given as one row of pixels.

    Gated convolutions model a pixel's neighbourhood, and NADE's hidden layer the rest of the image.
    Scores are exact, in nats, and so are samples. It needs the `torch` extra.

    Parameters
    ----------
    image_shape : (height, width)
        The columns are the pixels, line by line.
    order : "natural" or "any"
        "natural" masks the convolutions, so that one pass scores an image, and gives the better
        likelihood. "any" fills in any region with one pass, but a score or a sample takes a pass
        for each pixel.
    n_channels, n_layers : int
        The width and the number of the gated convolutions.
    n_hidden : int
        Units that see the whole image.
    n_orders : int
        Where the order is "any", the model is the exact mixture of this many random orders.
    learning_rate : float
        Adam's first step size. It is cut twice when progress stalls.
    batch_size, max_epochs : int
    patience : int or None
        Epochs without progress on the validation rows before a cut or the end. None never stops
        early, and keeps the last parameters.
    weight_decay, validation_fraction, random_state, n_jobs, verbose : as for `NADE`

    Attributes
    ----------
    history_ : list of dict
        As for `NADE`. Where the order is "any", its losses are unbiased estimates of the mean NLL
        of a single order.
    n_parameters_, score_is_exact_ : as for `NADE`

    References
    ----------
    Uria, Côté, Gregor, Murray and Larochelle, "Neural Autoregressive Distribution Estimation", JMLR
    2016. The masks are from van den Oord, Kalchbrenner and Kavukcuoglu, "Pixel Recurrent Neural
    Networks", ICML 2016.
    """

    image_shape: Sequence[int] = (28, 28)
    order: str = "natural"
    n_channels: int = 32
    n_layers: int = 6
    n_hidden: int = 64
    learning_rate: float = 0.005
    batch_size: int = 32

    def _check_settings(self) -> None:
        super()._check_settings()
        if np.shape(self.image_shape) != (2,):
            raise InputError(f"image_shape must be (height, width), not {self.image_shape!r}.")
        for side in self.image_shape:
            check_number("each side of image_shape", side, 1, whole=True)
        check_choice("order", self.order, "natural", "any")
        if self.order == "natural" and self.n_orders != 1:
            raise InputError("n_orders above 1 needs ", Setting("order", "any"), ".")
        for name in ("n_channels", "n_layers", "n_hidden"):
            check_number(name, getattr(self, name), 1, whole=True)

    def _new_network(self) -> AutogradNetwork:
        (height, width), variables = self.image_shape, self._schema.variables
        if height * width != len(variables):
            raise InputError(
                f"image_shape is {height} by {width}, which is {height * width:,} pixels, but the "
                f"data has {len(variables):,} columns. Give the images' own height and width, and "
                "leave out any column that is not a pixel."
            )
        sizes = {name: getattr(self, name) for name in ("n_channels", "n_layers", "n_hidden")}
        network = RasterNetwork if self.order == "natural" else OrderlessConvNetwork
        return network(variables, height=height, width=width, **sizes)

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.image_shape = tuple(self.image_shape)  # JSON has only lists.
