"""The steps of a model, out of their pipelines and searches."""

from typing import Any


def is_pipeline(model: Any) -> bool:
    """Whether a model is a sequence of named steps, and not one with a number of ``steps``."""
    return isinstance(getattr(model, "steps", None), list | tuple)


def steps_of(model: Any) -> list[Any]:
    """Return the estimators that data pass, in order. An unfitted search is one step."""
    if model is None or isinstance(model, str):  # "passthrough"
        return []
    if is_pipeline(model):
        return [inner for _, step in model.steps for inner in steps_of(step)]
    is_wrapper = type(model).__module__ == "sksurv.metrics"  # the as_*_scorer classes
    inner = getattr(model, "estimator_" if is_wrapper else "best_estimator_", None)
    return [model] if inner is None else steps_of(inner)


def final_step(model: Any) -> Any:
    """Return the estimator that makes a fitted model's predictions."""
    return steps_of(model)[-1]
