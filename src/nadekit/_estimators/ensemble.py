"""A mixture of NADEs that chooses its own settings."""

import hashlib
import math
import time
from contextlib import suppress
from dataclasses import dataclass

import joblib
import numpy as np
from sklearn.utils.validation import check_is_fitted

from nadekit._checks import check_choice, check_number
from nadekit._data.base import TrainingSet
from nadekit._errors import DivergenceError
from nadekit._estimators.nade import NADE
from nadekit._estimators.table_model import TableModel
from nadekit._fitting.config import resolve
from nadekit._fitting.ensemble.members import Data, Deadline, Member, Plan, fit_member
from nadekit._fitting.ensemble.search import Search
from nadekit._fitting.ensemble.weights import WeightedMembers
from nadekit._grid import grid_variables
from nadekit._model import FittedModel
from nadekit._networks.mixture import Mixture
from nadekit._rows import Rows, count_codes
from nadekit._schema.kinds import Kinds
from nadekit._training.checkpoint import Checkpoint
from nadekit._training.loop import History
from nadekit._training.progress import progress_bar
from nadekit._typing import Float64, Seed


class _OutOfTimeError(Exception):
    pass


@dataclass(kw_only=True, eq=False, repr=False)
class NADEEnsemble(TableModel):
    """A mixture of NADEs, with settings, orders and weights chosen on validation rows.

    It is an exact, normalised distribution with all of NADE's methods but `partial_fit`. Scoring
    costs as much as scoring with each member, and `transform` joins the members' features.

    Parameters
    ----------
    effort : float
        Scales the search and the number of members. It counts arithmetic, not seconds, so a seed
        gives the same model on a busy machine. At 1, most fits take a CPU minute or two.
    max_time : float, optional
        Seconds after which fitting stops, at the end of an epoch, with the members that it has.
    order : "auto", "any" or "fixed"
        "any" trains each member in any order, which suits questions about many unknown cells.
        "fixed" lets each have its own one order. "auto" tries both on complete binary data,
        and on other tables tries "any" beside what it means for `NADE`.
    validation_fraction, kinds, missing, numbers, random_state, verbose : as for `NADE`
    n_jobs : int, optional
        Cores. None is every one. Members are fitted through joblib, on threads unless
        `joblib.parallel_config` names another back end. Results do not depend on it.

    Attributes
    ----------
    weights_ : array of shape (n_members,)
    history_ : list of dict
        For each round of fits, numbered as an epoch: the last fit's train_nll, and the
        validation_nll of the mixture so far. That is a little optimistic, since those rows also
        chose the mixture.
    kinds_, n_parameters_, n_features_in_, feature_names_in_ : as for `NADE`
    """

    _resumable = True

    effort: float = 1.0
    max_time: float | None = None
    order: str = "auto"
    validation_fraction: float = 0.1
    kinds: Kinds = None
    missing: str = "value"
    numbers: str = "auto"
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: int = 0

    @property
    def weights_(self) -> Float64:
        check_is_fitted(self)
        mixture = self._model.mixture
        return np.array([mixture.weights[mixture.places(it)].sum() for it in mixture.networks])

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("effort", self.effort, 0, 1000, above=True)
        check_number("max_time", self.max_time, 0, above=True, also=(None,))
        check_choice("order", self.order, "auto", "any", "fixed")

    def _fit(
        self,
        training_set: TrainingSet,
        valid: Rows,
        rng: np.random.Generator,
        checkpoint: Checkpoint | None,
    ) -> None:
        train, variables, started = training_set.gathered(), self._schema.variables, time.time()
        deadline = Deadline(started + (math.inf if self.max_time is None else self.max_time))
        data = Data.of(self._schema, train, valid)
        counts = count_codes(variables, train) + count_codes(variables, valid)

        def fit(plans: list[Plan], to_beat: History) -> list[Member]:
            if search.pool and deadline.has_passed:
                raise _OutOfTimeError
            return self._fit_round(plans, data, to_beat, deadline, checkpoint)

        def report(last: Member, mixture: WeightedMembers) -> None:
            self._mix(mixture.members, mixture.weights, counts)
            train_loss, number = last.history[-1]["train_nll"], len(self.history_) + 1
            losses = {"train_nll": train_loss, "validation_nll": mixture.loss}
            self.history_.append({"epoch": number, **losses, "seconds": time.time() - started})
            show(number + 1, search.percent_done, mixture.loss)

        search = Search(fit, report, self.effort, len(train) * train.n_columns, valid.weights, rng)
        try:
            with progress_bar(self.verbose > 0, 100, "round") as show, suppress(_OutOfTimeError):
                config = resolve(NADE(), self._schema, len(train), member=True)
                search.run(config, self._kinds_of_order(data))
        finally:
            deadline.moment = 0  # After Ctrl-C, the members' threads stop too.
        if not search.pool:
            raise DivergenceError("every member diverged. Check the data for extreme values.")

    def _fit_round(
        self,
        plans: list[Plan],
        data: Data,
        to_beat: History,
        deadline: Deadline,
        checkpoint: Checkpoint | None,
    ) -> list[Member]:
        """A resumed search makes the same plans again, and finds them in the checkpoint."""
        name = hashlib.sha256(repr(plans).encode()).hexdigest()
        if checkpoint and (trees := checkpoint.get(name)):
            pairs = zip(plans, trees, strict=True)
            return [Member.from_dict(plan, data.schema, tree) for plan, tree in pairs if tree]
        n_at_once = max(min(self._n_threads, len(plans)), 1)
        n_threads, task = self._n_threads // n_at_once, joblib.delayed(fit_member)
        members = joblib.Parallel(n_at_once, prefer="threads")(
            task(plan, data, to_beat=to_beat, deadline=deadline, n_threads=n_threads)
            for plan in plans
        )
        if checkpoint and not deadline.has_passed:
            checkpoint.setdefault(name, [member and member.to_dict() for member in members])
            if checkpoint.is_due:
                checkpoint.save({})
        return [member for member in members if member]

    def _kinds_of_order(self, data: Data) -> list[str]:
        if self.order == "fixed":
            return ["natural", "random"]
        if self.order == "auto" and self._schema.is_binary and not data.has_unobserved:
            return ["natural", "random", "any"]
        if (
            self.order == "auto"
            and grid_variables(self._schema.variables)
            and not data.has_unobserved
        ):
            return ["labels first", "any"]
        return ["any", "any"]

    def _mix(self, members: list[Member], weights: Float64, counts: Float64) -> None:
        n_orders = np.array([len(member.orders) for member in members])
        components = [component for member in members for component in member.components]
        mixture = Mixture(components, np.repeat(weights / n_orders, n_orders))
        self.n_parameters_ = sum(member.n_parameters for member in members)
        any_order = all(member.plan.any_order for member in members)
        self._model = FittedModel.of(self._schema, mixture, counts, any_order)
