"""Several cohorts on one command line, read as one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import sksurvomics as sk
from sksurvomics.cli._checks import Mistake, is_among
from sksurvomics.cli._console import tell
from sksurvomics.cli._source import Source, choose_endpoints
from sksurvomics.core.messages import listing

if TYPE_CHECKING:
    from sksurvomics.core.cohort import Cohort

MoreCohorts = Annotated[
    list[str] | None,
    Argument(metavar="[COHORT]...", help="More cohorts. Each gets its own scale and baseline."),
]
JoinEndpoints = Annotated[
    list[str] | None,
    Option(
        "--join-endpoints",
        metavar="NAME,NAME",
        help="For cohorts whose endpoints differ: each gives the first of these that it has.",
    ),
]


def all_sources(first: Source, more: Sequence[str] | None) -> dict[str, Source]:
    """Return every cohort that a command names, by name. They share the reading options."""
    sources = [first]
    for name in more or ():
        source = first.named(name)
        if any(name == other.name or is_among(source.path, [other.path]) for other in sources):
            raise Mistake(f"The cohort {name!r} is given twice.")
        sources.append(source)
    by_title = {source.title: source for source in sources}
    if len(by_title) == len(sources):
        return by_title
    # A name goes into the saved model, so it never holds the whole path.
    return {f"{source.title} ({k})": source for k, source in enumerate(sources, start=1)}


def open_together(
    sources: dict[str, Source], endpoints: list[str], joined: list[str], **options: Any
) -> tuple["Cohort", list[str]]:
    """Read and combine the cohorts. Return the result and the chosen endpoints, which all have."""
    if joined and (endpoints or len(sources) == 1):
        raise Mistake("--join-endpoints is for several cohorts, and takes the place of --endpoint.")
    cohorts = {name: source.open(**options) for name, source in sources.items()}
    if len(cohorts) == 1:
        (cohort,) = cohorts.values()
        return cohort, choose_endpoints(cohort, endpoints)
    joined = [name.lower() for name in joined]
    name = "_or_".join(joined)
    cohort = sk.combine_cohorts(cohorts, endpoints={name: joined} if joined else None)
    chosen = choose_endpoints(cohort, [name] if joined else endpoints)
    for choices in [joined] if joined else [[endpoint] for endpoint in chosen]:
        for title, own in cohorts.items():
            _check_has_endpoint(title, own, choices)
    for note in cohort.notes:
        tell(str(note))
    return cohort, chosen


def _check_has_endpoint(name: str, cohort: "Cohort", choices: list[str]) -> None:
    for choice in choices:
        if choice in cohort.refused:  # an endpoint with a fault is never passed over for another
            raise ValueError(f"{name}: {cohort.refused[choice]}")
        if choice in cohort.endpoints:
            return
    example = ",".join([*choices, *cohort.endpoints[:1]])
    raise Mistake(
        f"The cohort {name!r} lacks the endpoint {listing(choices)}. Leave it out"
        + (f", or use --join-endpoints {example}." if cohort.endpoints else ".")
    )
