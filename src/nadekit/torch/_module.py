"""A NADE's network, with its weights as PyTorch parameters."""

import copy
import json
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from nadekit._checks import check_number, generator
from nadekit._errors import InputError
from nadekit._estimators import internal
from nadekit._estimators.nade import NADE
from nadekit._estimators.saving import from_dict, to_dict
from nadekit._grid import draw_within
from nadekit._model import FittedModel
from nadekit._networks.shallow.network import ShallowNetwork
from nadekit._networks.shallow_torch.precision import precisely
from nadekit._networks.shallow_torch.recurrence import Recurrence
from nadekit._networks.shallow_torch.rows import send
from nadekit._typing import TableLike
from nadekit.torch._coding import Coding

_NAMES = {
    "W": "input_weight",
    "c": "hidden_bias",
    "V": "output_weight",
    "b": "output_bias",
    "U": "direct_weight",
    "alpha": "scale",
    "M": "layer_weight",
    "p": "layer_bias",
}


class _Constants(NamedTuple):
    """Not buffers, because `module.float()` would round a column's units."""

    recurrence: Recurrence
    coding: Coding
    orders: list[Tensor | None]
    support: Tensor
    direct_mask: Tensor | None


class NADEModule(nn.Module):  # type: ignore[misc]
    """NADE as a differentiable distribution over rows, perhaps given a context vector.

    A tensor of rows is (n, n_columns). Bits and numbers stand for themselves, and so do the
    categories of a column whose labels are all numbers. A blank is NaN. A date counts steps since
    1970, or since the date that it is modelled as a gap from. `encode` makes such a
    tensor from any table, and `decode` turns it back.

    Parameters
    ----------
    columns : int, or an array or data frame
        A number of binary columns, or typical rows. As in `NADE.partial_fit`, the rows settle
        each column's kind, categories, units and bounds, and the biases start at their marginals.
    n_context : int
        The length of the context vector. It shifts the hidden and the output biases, through
        weights that start at zero.
    **settings
        Those of `NADE`. Without `random_state`, PyTorch's generator seeds the first weights.
        Here numbers="auto" means "mixture", whose scores have a gradient with respect to x.

    Attributes
    ----------
    input_weight, output_weight : parameters of shape (inputs, n_hidden) and (outputs, n_hidden)
        W and V. An output that is tied has no row in V.
    hidden_bias, output_bias : parameters of shape (n_hidden,) and (outputs,)
    direct_weight : parameter of shape (inputs, outputs)
        Only with direct weights.
    scale : parameter of shape (n_columns,)
        Only with `rescale`: alpha, by position.
    layer_weight, layer_bias : parameters of shape (n_layers - 1, n_hidden or n_columns, n_hidden)
        Only with further layers.
    context_weight : parameter of shape (n_context, n_hidden + outputs)
        Only with context.
    n_context : int

    Examples
    --------
    >>> head = NADEModule(8, n_context=3, n_hidden=16)
    >>> context = torch.randn(5, 3)
    >>> head.log_prob(head.sample(5, context), context).shape
    torch.Size([5])
    """

    _nade: NADE  # The columns, orders and options. Its weights are not kept up to date.
    _cached: _Constants | None

    def __init__(self, columns: int | TableLike, *, n_context: int = 0, **settings: Any) -> None:
        super().__init__()
        model = NADE(**settings)
        if isinstance(columns, Integral):
            check_number("columns", columns, 1, whole=True)
            if model.kinds not in (None, "binary"):
                raise InputError(
                    "a number of columns means binary ones. Give typical rows instead."
                )
            columns = np.repeat([[False], [True]], int(columns), axis=1)
        seed = model.random_state
        rng = generator(int(torch.randint(2**62, (), device="cpu")) if seed is None else seed)
        internal.initialise(model, columns, rng)
        self._take(model, n_context)

    @classmethod
    def from_estimator(cls, model: NADE, *, n_context: int = 0) -> Self:
        """A copy of a fitted `NADE`, on the CPU and in evaluation mode, with the same scores."""
        if not isinstance(model, NADE):
            raise InputError(f"from_estimator takes a fitted NADE, not a {type(model).__name__}.")
        check_is_fitted(model)
        module = cls.__new__(cls)
        nn.Module.__init__(module)
        module._take(model, n_context)  # noqa: SLF001
        module.eval()
        return module

    @torch.no_grad()
    def to_estimator(self, context: Tensor | None = None) -> NADE:
        """A fitted `NADE` with a copy of these weights, on the CPU.

        With context, a module is a family of distributions: give the one vector to fix.
        `history_` is emptied if the weights have changed.
        """
        weights = {
            name: tensor.float().cpu().numpy().reshape(self._network.shapes[name])
            for name, tensor in self._weights(context, 1).items()
        }
        if not all(np.isfinite(it).all() for it in weights.values()):
            raise InputError("the module's weights are not finite. Train it at a lower rate.")
        model = copy.deepcopy(self._nade)
        internal.network_of(model).set_weights(**weights)
        if not np.array_equal(internal.network_of(model).parameters, self._network.parameters):
            model.history_ = []
        return model

    def log_prob(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """The exact log probability of each row, in nats; a log density where a column is real.

        An any-order model is the mixture of its stored orders in evaluation mode. In training
        mode it takes a new order at each call, as its fit does. With `missing="unobserved"`, a
        blank is skipped, also as in a fit, where `NADE.score_samples` sums it out.

        Parameters
        ----------
        x : tensor of shape (n, n_columns)
        context : tensor of shape (n, n_context), or (n_context,) for all rows

        Returns
        -------
        tensor of shape (n,)
        """
        constants = self._constants()
        codes, values = constants.coding.encode(self._checked("x", x))
        orders = constants.orders
        if self.training and self._model.any_order:
            orders = [torch.randperm(codes.shape[1], device=codes.device)]
        log_p = constants.recurrence.log_prob(self._weights(context, len(x)), orders, codes, values)
        if self._model.mixture.has_grid:
            cells = (it.detach().cpu().numpy() for it in (codes, values))
            log_p = log_p + torch.tensor(self._model.mixture.within(*cells), device=log_p.device)
        return log_p.to(self.output_bias.dtype)

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        """`log_prob`, for wrappers that need a module to be called."""
        return self.log_prob(x, context)

    @torch.no_grad()
    def sample(self, n: int = 1, context: Tensor | None = None) -> Tensor:
        """Draw `n` rows with PyTorch's generator: one for each row of `context`, if it has `n`.

        As in `NADE.sample`, numbers stay within the training bounds, and only labels seen in
        training are drawn. The result is float64 unless every column is binary.
        """
        check_number("n", n, 0, whole=True)
        constants, weights = self._constants(), self._weights(context, n)
        recurrence, components = constants.recurrence, self._model.mixture.components
        choices = torch.randint(len(components), (n,), device=recurrence.device)
        codes = choices.new_empty((n, recurrence.n_columns), dtype=torch.int16)
        values = choices.new_empty((n, recurrence.n_numeric), dtype=torch.float64)
        for index, component in enumerate(components):
            if len(rows := (choices == index).nonzero()[:, 0]):
                own = weights | {name: weights[name].expand(n, -1)[rows] for name in "cb"}
                drawn = recurrence.draw(own, component.order, constants.support, len(rows))
                codes[rows], values[rows] = drawn
        if self._model.mixture.has_grid:
            numbers, rng = (
                values.cpu().numpy(),
                generator(int(torch.randint(2**62, (), device="cpu"))),
            )
            draw_within(self._model.schema.variables, codes.cpu().numpy(), numbers, rng)
            values = torch.tensor(numbers, device=codes.device)
        return constants.coding.decode(codes, values, self.output_bias.dtype)

    def encode(self, X: TableLike) -> Tensor:
        """An array or a data frame as a tensor of rows, on the module's device."""
        cells = send(internal.encode_rows(self._nade, X), slice(None), self.output_bias.device)
        return self._constants().coding.decode(*cells, self.output_bias.dtype)

    def decode(self, x: Tensor) -> TableLike:
        """A tensor of rows in the container and dtypes of the training data."""
        cells = self._constants().coding.encode(self._checked("x", x).detach())
        return self._model.schema.decode(*(it.cpu().numpy() for it in cells))

    def extra_repr(self) -> str:
        columns, hidden = len(self._model.schema.modelled), len(self.hidden_bias)
        return f"columns={columns}, n_context={self.n_context}, n_hidden={hidden}"

    def get_extra_state(self) -> Tensor:
        """What the weights mean: columns, orders and options. As bytes, any format can save it."""
        tree = to_dict(self._nade)
        tree["state"]["history"] = []
        del tree["state"]["networks"][0]["weights"]
        text = json.dumps(tree, default=lambda array: {"$array": array.tolist()})
        return torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        tree = json.loads(
            state.byte().cpu().numpy().tobytes(),
            object_hook=lambda it: np.array(it["$array"]) if it.keys() == {"$array"} else it,
        )
        # PyTorch has copied the saved parameters by now, or will report that they do not fit.
        tree["state"]["networks"][0]["weights"] = {
            name: getattr(self, _NAMES[name]).detach().float().nan_to_num().cpu().numpy()
            for name in self._network.shapes
        }
        try:
            self._nade, self._cached = from_dict(tree), None
        except (KeyError, ValueError) as error:
            raise InputError(
                "the saved module has other columns or options than this one. Build this one "
                "from the same rows and settings."
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        return dict(super().__getstate__(), _cached=None)

    @property
    def _model(self) -> FittedModel:
        return internal.model_of(self._nade)

    @property
    def _network(self) -> ShallowNetwork:
        return internal.network_of(self._nade)

    def _take(self, model: NADE, n_context: int) -> None:
        check_number("n_context", n_context, 0, whole=True)
        # Through the file's form, which copies the model and leaves its optimiser behind.
        self._nade = from_dict(copy.deepcopy(to_dict(model)))
        self._cached = None
        self.n_context, dtype = int(n_context), torch.get_default_dtype()
        for name, array in internal.network_of(model).weights().items():
            self.register_parameter(_NAMES[name], nn.Parameter(torch.tensor(array, dtype=dtype)))
        if n_context:
            n_biases = len(self.hidden_bias) + len(self.output_bias)
            self.context_weight = nn.Parameter(torch.zeros(self.n_context, n_biases))

    def _constants(self) -> _Constants:
        model, device = self._model, self.output_bias.device
        if self.output_bias.dtype == torch.float16 and not model.schema.is_binary:
            raise InputError("float16 is too narrow for labels and numbers. Call float() on it.")
        if self._cached is None or self._cached.recurrence.device != device:
            network = self._network
            mask = internal.direct_mask_of(self._nade)
            with torch.inference_mode(False):
                recurrence = Recurrence(network.layout, device)
                self._cached = _Constants(
                    recurrence,
                    Coding(model.schema, device, sees_zeros=network.architecture.sees_zeros),
                    [recurrence.order(component.order) for component in model.mixture.components],
                    torch.tensor(model.support, device=device),
                    None
                    if mask is None
                    else torch.tensor(network.weights(mask)["U"] != 0, device=device),
                )
        return self._cached

    def _checked(self, name: str, tensor: object) -> Tensor:
        if not isinstance(tensor, Tensor):
            remedy = "Make one with the module's encode()." if name == "x" else "Convert it."
            raise InputError(f"{name} must be a tensor, not a {type(tensor).__name__}. {remedy}")
        if tensor.device != (device := self.output_bias.device):
            raise InputError(f"{name} is on {tensor.device} and the module on {device}. Move one.")
        return tensor

    def _weights(self, context: Tensor | None, n: int) -> dict[str, Tensor]:
        """By the papers' letters, with the biases shifted for `n` rows."""
        weights = {name: getattr(self, _NAMES[name]) for name in self._network.shapes}
        if (mask := self._constants().direct_mask) is not None:
            weights["U"] = weights["U"] * mask
        size = self.n_context
        if context is None and not size:
            return weights
        if not size:
            raise InputError("this module takes no context. Build it with n_context.")
        shape = None if context is None else tuple(self._checked("context", context).shape)
        if context is None or shape not in ((size,), (1, size), (n, size)):
            raise InputError(
                f"context must have the shape ({n}, {size}) or ({size},), not {shape}. "
                f"Give one vector for each of the n={n} rows, or one for all."
            )
        with torch.autocast(context.device.type, enabled=False):
            shifts = precisely(
                torch.matmul, context.to(self.context_weight.dtype), self.context_weight
            )
        c, b = shifts.split([len(self.hidden_bias), len(self.output_bias)], -1)
        return weights | {"c": weights["c"] + c, "b": weights["b"] + b}
