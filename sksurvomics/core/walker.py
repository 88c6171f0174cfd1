"""The one walk through a nest of pipelines, searches and stacks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from sksurvomics.core.outcome import Outcome
    from sksurvomics.core.views import Features


@dataclass
class Walk:
    """What :func:`walk` found in a model.

    Attributes
    ----------
    named_steps : dict of str to estimator
        The estimators that data pass, in order. A name joins those of the pipeline steps around
        it, as in ``"inner__cox"``; a model that is not a pipeline has the name ``""``.
    searches : list
        The searches on the way.
    wrappers : list
        The fitted models on the way that stand for a pipeline of their own, as a signature does.
    """

    named_steps: dict[str, Any] = field(default_factory=dict)
    searches: list[Any] = field(default_factory=list)
    wrappers: list[Any] = field(default_factory=list)
    _places: dict[str, tuple[Any, int]] = field(default_factory=dict, repr=False)

    @property
    def steps(self) -> list[Any]:
        """The estimators that data pass, in order."""
        return list(self.named_steps.values())

    @property
    def head(self) -> Any:
        """The last step, which makes the predictions."""
        return self.steps[-1]

    @property
    def members(self) -> dict[str, Walk]:
        """The models inside the head, if it is a stack or has a model for each cause."""
        members = self.head._members() if hasattr(self.head, "_members") else {}
        return {name: walk(member) for name, member in members.items() if member is not None}

    def head_input(self, X: Features) -> Features:
        """Pass ``X`` through the fitted steps ahead of the head."""
        for step in self.steps[:-1]:
            X = step.transform(X)
        return X

    def everything(self) -> Iterator[tuple[str, Any]]:
        """Yield every step with its name, those of the head's members included."""
        yield from self.named_steps.items()
        for member, inner in self.members.items():
            for name, step in inner.everything():
                yield _joined(list(self.named_steps)[-1], member, name), step

    def insert_before(self, name: str, step: tuple[str, Any]) -> None:
        """Put a named step ahead of another, in the innermost pipeline that holds that one."""
        pipeline, index = self._places[name]
        pipeline.steps = [*pipeline.steps[:index], step, *pipeline.steps[index:]]

    def check_handles(self, outcome: Outcome) -> None:
        """Refuse another library's estimator for an outcome that it would misread."""
        what = "entry times" if outcome.entry is not None else None
        what = "competing causes" if outcome.cause is not None else what
        if what and not getattr(self.head, "_reads_outcome_in_full", False):
            raise ValueError(
                f"y has {what}, which {type(self.head).__name__} would ignore, so its results "
                "would be wrong. Use one of sksurvomics' own models"
                + (", inside CauseSpecific." if outcome.cause is not None else ".")
            )

    def weight_parameters(self) -> list[str]:
        """Return the keywords under which ``fit`` hands ``sample_weight`` to each step with one."""
        from sklearn.utils.validation import has_fit_parameter

        if not has_fit_parameter(self.head, "sample_weight"):
            who = type(self.head).__name__
            raise ValueError(f"{who} does not take sample_weight; fit without it.")
        return [
            _joined(name, "sample_weight")
            for name, step in self.named_steps.items()
            if has_fit_parameter(step, "sample_weight")
        ]


def walk(model: BaseEstimator) -> Walk:
    """Find a model's steps. A search stands for its best estimator or, unfitted, its template."""
    found = Walk()
    _visit(model, "", found)
    return found


def edited_copy(value: Any, edit: Callable[[Any], Any]) -> Any:
    """Return ``value`` with every estimator in it replaced by an edited, shallow copy."""
    from sklearn.base import BaseEstimator

    if type(value) in (list, tuple):
        return type(value)(edited_copy(item, edit) for item in value)
    if type(value) is dict:
        return {key: edited_copy(item, edit) for key, item in value.items()}
    if type(value).__module__ == "torch" and type(value).__name__ == "device":
        return str(value)  # which can be saved, and serves as well
    if not isinstance(value, BaseEstimator):
        return value
    copy = object.__new__(type(value))
    vars(copy).update(vars(value))
    edit(copy)
    vars(copy).update(edited_copy(vars(copy), edit))
    return copy


def _visit(model: Any, name: str, found: Walk) -> None:
    if model is None or isinstance(model, str):  # "passthrough"
        return
    if isinstance(getattr(model, "steps", None), list | tuple):  # not a number of steps
        for index, (key, step) in enumerate(model.steps):
            found._places[_joined(name, key)] = model, index
            _visit(step, _joined(name, key), found)
    elif all(hasattr(model, name) for name in ("estimator", "scoring", "refit")):
        found.searches.append(model)
        fitted = hasattr(model, "best_estimator_")
        _visit(model.best_estimator_ if fitted else model.estimator, name, found)
    elif type(model).__module__ == "sksurv.metrics":  # the as_*_scorer wrappers
        _visit(getattr(model, "estimator_", model.estimator), name, found)
    elif hasattr(model, "_stands_for") and (inner := model._stands_for()) is not None:
        found.wrappers.append(model)
        _visit(inner, name, found)
    else:
        found.named_steps[name] = model


def _joined(*names: str) -> str:
    return "__".join(filter(None, names))
