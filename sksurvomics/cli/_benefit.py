"""``sksurvomics benefit``."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sksurvomics as sk
from sksurvomics.cli import _app as shared
from sksurvomics.cli import _checks as check
from sksurvomics.cli._console import say, say_result, working
from sksurvomics.cli._source import Source, excluding, reading_notes, reads_cohort, warn_of_dropped

_MARK = "contrasts.csv"  # which only this command writes


@shared.app.command()
@reads_cohort
def benefit(
    source: Source,
    *,
    treatment: Annotated[str, Option(metavar="COLUMN", help="The clinical column of the arms.")],
    control: Annotated[str, Option(metavar="ARM", help="The control arm's label.")],
    treated: Annotated[
        list[str] | None, Option(metavar="ARM", help="By default every other arm.")
    ] = None,
    markers: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Markers named in advance, as in age,rna__ESR1."),
    ] = None,
    time: Annotated[
        str | None, Option(metavar="T", help="The horizon of the gain, as in 5y.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="An earlier trial's model.skops, to test.")
    ] = None,
    trained_on: Annotated[
        str | None, Option(metavar="COHORT", help="That trial, to search for shared patients.")
    ] = None,
    output: shared.Output = Path("benefit"),
    endpoint: shared.Endpoint = None,
    strata: shared.Strata = None,
    exclude: shared.Exclude = None,
    seed: shared.Seed = 0,
) -> None:
    """Say who benefits from the treatment of a randomised trial, and write a report."""
    first = None if trained_on is None else Source(trained_on, source.options, shared=True)
    output = check.run_folder(output, source.inputs + (first.inputs if first else []), _MARK)
    check.need_extras(plot="the report")
    fitted = model and sk.load_model(check.model_file(model))

    from sksurvomics.core.cohort import ReadWarning
    from sksurvomics.core.output import safe_name
    from sksurvomics.core.views import parse_views
    from sksurvomics.core.walker import walk
    from sksurvomics.evaluation import choose_endpoint, has_column
    from sksurvomics.heads import read_arms

    with warnings.catch_warnings(action="ignore", category=ReadWarning):
        cohort = source.open()
        if not has_column(cohort, treatment):  # its name may read like follow-up, or an ID
            with suppress(ValueError):  # there is no such column, as will be said
                cohort = source.open(columns={treatment: {}})
    warn_of_dropped(cohort)
    (cohort,) = excluding(check.items(exclude), cohort)
    usual = getattr(walk(fitted).head, "endpoint_", None) if model else None
    X, y = cohort.to_xy(choose_endpoint(cohort, endpoint, usual), strata=strata)
    labels = read_arms(parse_views(X), treatment)[1].dropna().unique()
    others = sorted(arm for arm in labels if arm.casefold() != control.strip().casefold())
    arms, notes = treated or others or [control], reading_notes(cohort)
    if len(arms) > 1:
        notes.append(f"{len(arms)} arms were held against the control; no p-value allows for that.")
    folders = {arm: output / safe_name(arm) if len(arms) > 1 else output for arm in arms}
    for folder in folders.values():
        check.run_folder(folder, (), _MARK)
        if model is None:
            check.refuse_foreign(folder / "model.skops", _MARK)
    options: Any = {"markers": check.items(markers), "model": fitted, "random_state": seed}
    options["trained_on"] = first.open() if first else None
    for arm, folder in folders.items():
        with working(f"Analysing {arm}"):
            result = sk.treatment_benefit(X, y, treatment, control, time, treated=arm, **options)
        say_result(result)
        shared.write_page(result, folder, source.title, notes)
        if model is None:
            sk.save_model(result.model, folder / "model.skops")
            say(f"Model:              {folder / 'model.skops'}")
