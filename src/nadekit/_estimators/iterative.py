"""NADE-k."""

from dataclasses import dataclass

from nadekit._checks import check_choice, check_number
from nadekit._estimators.autograd import AutogradModel
from nadekit._networks.autograd.iterative import IterativeNetwork


@dataclass(kw_only=True, eq=False, repr=False)
class IterativeNADE(AutogradModel):
    """NADE-k: an orderless NADE of binary data that refines its prediction in several steps.

    Unknown columns start at their means. One network predicts them, and is applied again to its
    own predictions. Scores are exact, in nats, and so are samples, but each row needs one
    prediction for every column of every stored order. It needs the `torch` extra.

    Parameters
    ----------
    n_steps : int
        The k of NADE-k. It adds time, and no parameters.
    n_hidden : int
        ReLU units in each layer.
    n_layers : int
        Hidden layers in each step.
    mask_input : bool
        Also give the network the mask of the known columns. With `n_steps=1`, that is the deep
        orderless NADE of Uria, Murray and Larochelle (2014).
    n_orders : int
        The model is the exact mixture of this many random orders. More score better, and slower.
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
        As for `NADE`, but its losses are unbiased estimates of the mean NLL of a single order.
    n_parameters_, score_is_exact_ : as for `NADE`

    References
    ----------
    Raiko, Yao, Cho and Bengio, "Iterative Neural Autoregressive Distribution Estimator (NADE-k)",
    NIPS 2014.
    """

    n_steps: int = 5
    n_hidden: int = 500
    n_layers: int = 1
    mask_input: bool = False
    learning_rate: float = 0.002
    batch_size: int = 256

    def _check_settings(self) -> None:
        super()._check_settings()
        for name in ("n_steps", "n_hidden", "n_layers"):
            check_number(name, getattr(self, name), 1, whole=True)
        check_choice("mask_input", self.mask_input, False, True)

    def _new_network(self) -> IterativeNetwork:
        sizes = {"n_steps": self.n_steps, "n_hidden": self.n_hidden, "n_layers": self.n_layers}
        return IterativeNetwork(self._schema.variables, n_inputs=1 + self.mask_input, **sizes)
