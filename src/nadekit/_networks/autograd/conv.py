"""ConvNADE's networks: masked convolutions in raster order, and full ones for any order."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from nadekit._networks.autograd.base import AutogradNetwork, log_terms, thresholds
from nadekit._networks.autograd.orderless import OrderlessNetwork
from nadekit._networks.autograd.runtime import Tensor, Weights, import_torch, single_threaded
from nadekit._numerics import logit
from nadekit._rows import UNOBSERVED, Variable
from nadekit._threads import raise_if_abandoned
from nadekit._typing import Array, Float32, Float64

_DILATIONS = (1, 2, 4)  # The layers take these in turn.
_REACH = 3  # Of the first convolution, in pixels from its centre.
_PIXELS_AT_ONCE, _PIXELS_DRAWN_AT_ONCE = 1 << 13, 1 << 16

# From a layer's number, its weights and its input (..., C) to its output (..., 2C).
Convolve = Callable[[int, Tensor, Tensor], Tensor]


class _ConvNetwork(AutogradNetwork):
    """Gated residual convolutions, on top of NADE's hidden layer, which sees the whole image.

    For D pixels, C channels, L layers and H hidden units, with x the inputs that a pixel may see:

        h = p + conv(A, x) + relu(c + x W) U     A (C, taps, inputs), W (inputs, D, H), U (H, C)
        h += glu(k + conv(K, h)), in each layer  K (L, 2C, taps, C), k (L, 2C)
        z = b + relu(h) V                        V (C,); p (D, C) and b (D,) are by pixel

    A kernel's taps are in raster order. A masked kernel stores only those that it uses.
    """

    decayed = ("A", "W", "U", "K")
    n_inputs: ClassVar[int]
    n_taps: ClassVar[tuple[int, int]]  # Of A and of K.

    @property
    def rows_at_once(self) -> int:
        return max(_PIXELS_AT_ONCE // len(self.variables), 1)

    @property
    def image_shape(self) -> tuple[int, int]:
        return self.sizes["height"], self.sizes["width"]

    def weights_applied(self) -> int:
        shared = sum(int(np.prod(self.layout.shapes[name])) for name in "AUK")
        return shared * len(self.variables)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        C, L, H = (self.sizes[name] for name in ("n_channels", "n_layers", "n_hidden"))
        D, (first, later) = len(self.variables), self.n_taps
        if self.sizes["height"] * self.sizes["width"] != D:
            raise ValueError("its image shape does not match its columns")
        whole = {"W": (self.n_inputs, D, H), "c": (H,), "U": (H, C)}
        local = {"A": (C, first, self.n_inputs), "K": (L, 2 * C, later, C), "k": (L, 2 * C)}
        return whole | local | {"p": (D, C), "V": (C,), "b": (D,)}

    def initialise(self, frequencies: Float64, rng: np.random.Generator) -> None:
        weights, (first, later) = self.layout.views(self.parameters), self.n_taps
        fans_in = {"W": len(self.variables), "U": self.sizes["n_hidden"], "A": first}
        for name, fan_in in (fans_in | {"K": later * self.sizes["n_channels"]}).items():
            weights[name][:] = fan_in**-0.5 * rng.standard_normal(weights[name].shape)
        weights["V"][:] = 0.01 * rng.standard_normal(weights["V"].shape)
        # A pixel depends more on its neighbours than on its place, so b starts away from extremes.
        weights["b"][:] = logit(frequencies).clip(-4, 4)

    @abstractmethod
    def _convolve(self, images: Tensor, taps: Tensor, reach: int, dilation: int) -> Tensor:
        """(n, height, width, outputs), from such images and a kernel (outputs, taps, inputs)."""

    def _image_logits(self, weights: Weights, inputs: Tensor, sums: Tensor) -> Tensor:
        """From the inputs (n, D, n_inputs), and x W as (n, D, H) or (n, 1, H)."""
        n, shape = len(inputs), (len(inputs), *self.image_shape, -1)
        local = self._convolve(inputs.view(shape), weights["A"], _REACH, 1)
        h = local + (weights["p"] + (weights["c"] + sums).relu() @ weights["U"]).view(shape)
        z = _layers(weights, h, lambda layer, K, h: self._convolve(h, K, 1, _dilation(layer)))
        return z.view(n, -1) + weights["b"]


class OrderlessConvNetwork(_ConvNetwork, OrderlessNetwork):
    """Its inputs are the known ones and the known zeros."""

    type = "orderless conv"
    n_inputs, n_taps = 2, ((2 * _REACH + 1) ** 2, 9)

    def logits(self, weights: Weights, bits: Tensor, known: Tensor) -> Tensor:
        inputs = import_torch().stack([bits, known - bits], dim=2)
        sums = bits @ weights["W"][0] + (known - bits) @ weights["W"][1]
        return self._image_logits(weights, inputs, sums[:, None])

    def _convolve(self, images: Tensor, taps: Tensor, reach: int, dilation: int) -> Tensor:
        return _conv2d(images, taps.unflatten(1, (2 * reach + 1, -1)), reach, dilation)


class RasterNetwork(_ConvNetwork):
    """Each pixel sees only the ones before it, so one pass gives every conditional.

    It has one order, which its methods assume.
    """

    type, any_order = "raster conv", False
    n_inputs, n_taps = 1, (2 * _REACH * (_REACH + 1), 5)

    @classmethod
    def from_dict(cls, variables: Sequence[Variable], tree: dict[str, Any]) -> Self:
        if not np.array_equal(tree["orders"], [np.arange(len(variables))]):
            raise ValueError("its order is not that of the pixels")
        return super().from_dict(variables, tree)

    def logits(self, weights: Weights, bits: Tensor, known: Tensor) -> Tensor:
        earlier = bits[:, :-1, None] * weights["W"][0, :-1]
        sums = import_torch().nn.functional.pad(earlier, (0, 0, 1, 0)).cumsum(1)
        return self._image_logits(weights, bits[:, :, None], sums)

    def conditional_logits(self, order: Array, codes: Array, first_position: int) -> Float32:
        return self.predict(self.tensors(), codes, codes != UNOBSERVED)

    def complete(
        self,
        order: Array,
        codes: Array,
        values: Float64,
        seeds: Array,
        support: Array | None,
        **options: bool,
    ) -> Float64:
        weights, size = self.tensors(), max(_PIXELS_DRAWN_AT_ONCE // len(order), 1)
        given, logits = codes.copy(), np.empty(codes.shape, np.float32)
        with single_threaded():
            for part in (slice(start, start + size) for start in range(0, len(codes), size)):
                self._draw(weights, codes[part], thresholds(seeds[part], len(order)), logits[part])
        return np.asarray(log_terms(logits, given).sum(axis=1))

    def _convolve(self, images: Tensor, taps: Tensor, reach: int, dilation: int) -> Tensor:
        return _conv2d(images, _upper_kernel(taps, reach), reach, dilation)

    def _draw(self, weights: Weights, codes: Array, noise: Float64, logits: Array) -> None:
        """Draw the unobserved pixels in place, and write every pixel's logit.

        Each layer keeps its input so far, so all the pixels together cost one pass.
        """
        torch, (height, width) = import_torch(), self.image_shape
        margin = max(_REACH, *_DILATIONS)
        padded = (len(codes), margin + height, width + 2 * margin)
        image = weights["b"].new_zeros(*padded, 1)
        inputs = image.new_zeros(self.sizes["n_layers"], *padded, self.sizes["n_channels"])

        def at_pixel(kept: Tensor, taps: Tensor, y: int, x: int, reach: int, step: int) -> Tensor:
            span = reach * step
            patch = kept[:, y - span : y + 1 : step, x - span : x + span + 1 : step]
            return patch.flatten(1)[:, : taps[0].numel()] @ taps.flatten(1).T

        def convolve(y: int, x: int, layer: int, K: Tensor, h: Tensor) -> Tensor:
            inputs[layer, :, y, x] = h
            return at_pixel(inputs[layer], K, y, x, 1, _dilation(layer))

        a = weights["c"].repeat(len(codes), 1)
        for index in range(height * width):
            raise_if_abandoned()
            y, x = (margin + it for it in divmod(index, width))
            local = at_pixel(image, weights["A"], y, x, _REACH, 1)
            h = local + (weights["p"][index] + a.relu() @ weights["U"])
            z = _layers(weights, h, functools.partial(convolve, y, x))
            logits[:, index] = (z + weights["b"][index]).numpy()
            unknown = codes[:, index] == UNOBSERVED
            codes[unknown, index] = logits[unknown, index] > noise[unknown, index]
            image[:, y, x] = bit = torch.tensor(codes[:, [index]]).float()
            a += bit * weights["W"][0, index]


def _dilation(layer: int) -> int:
    return _DILATIONS[layer % len(_DILATIONS)]


def _layers(weights: Weights, h: Tensor, convolve: Convolve) -> Tensor:
    """The logits without b, from the first state (..., C) of whole images or of one pixel."""
    glu = import_torch().nn.functional.glu
    for layer, (K, k) in enumerate(zip(weights["K"], weights["k"], strict=True)):
        h = h + glu(convolve(layer, K, h) + k)
    return h.relu() @ weights["V"]


def _upper_kernel(taps: Tensor, reach: int) -> Tensor:
    """A kernel's rows down to its centre's, as (outputs, reach + 1, 2 reach + 1, inputs)."""
    shape = (reach + 1, 2 * reach + 1)
    n_masked = shape[0] * shape[1] - taps.shape[1]
    return import_torch().nn.functional.pad(taps, (0, 0, 0, n_masked)).unflatten(1, shape)


def _conv2d(images: Tensor, kernel: Tensor, reach: int, dilation: int) -> Tensor:
    """Convolve with the channels last. A kernel that ends at its centre's row looks only up."""
    options: dict[str, Any] = {"padding": reach * dilation, "dilation": dilation}
    channels_first = (it.permute(0, 3, 1, 2) for it in (images, kernel))
    result = import_torch().nn.functional.conv2d(*channels_first, **options)
    return result.permute(0, 2, 3, 1)[:, : images.shape[1]]
