"""``sksurvomics factors``."""

from pathlib import Path
from typing import Annotated

from typer import Option

import sksurvomics as sk
from sksurvomics.cli import _app as shared
from sksurvomics.cli import _checks as check
from sksurvomics.cli import _source as reading
from sksurvomics.cli._console import say_result, working
from sksurvomics.core.files import EXPORTED
from sksurvomics.presets import FACTOR_PRESETS


@shared.app.command()
@reading.reads_cohort
def factors(
    source: reading.Source,
    more: shared.MoreCohorts = None,
    *,
    output: shared.Output = Path("factors"),
    model: Annotated[
        str, Option("--model", "-m", metavar="NAME", help=f"Of {', '.join(FACTOR_PRESETS)}.")
    ] = "cca",
    n_factors: Annotated[int, Option(min=1, metavar="N", help="How many to find.")] = 10,
    gene_sets: shared.GeneSetFile = None,
    endpoint: shared.Endpoint = None,
    strata: shared.Strata = None,
    cause: shared.Cause = None,
    weights: shared.Weights = None,
    exclude: shared.Exclude = None,
    seed: shared.Seed = 0,
) -> None:
    """Find the factors that the views share, and write a report. Outcomes are optional."""
    sources, name = reading.all_sources(source, more), check.preset(model)
    if name not in FACTOR_PRESETS:
        raise check.Mistake(f"{name} has no factors. Choose from {', '.join(FACTOR_PRESETS)}.")
    inputs = [path for each in sources.values() for path in each.inputs]
    output = check.run_folder(output, inputs, EXPORTED)
    sets = check.input_file(gene_sets, "--gene-sets")
    check.need_extras(plot="the report", neural=check.is_neural([name]) and f"the preset {name}")
    cohort, causes, weight, notes = reading.open_together(
        sources, [endpoint] if endpoint else None, [], cause, check.items(exclude), weights
    )
    if len(causes) > 1:
        raise check.Mistake("Factors are tested against one endpoint. Run factors once for each.")
    if causes:
        ((endpoint, code),) = causes.items()
        X, y = cohort.to_xy(endpoint, strata=strata)
    else:
        X, y, code = cohort.to_x(strata=strata), None, None
    preset = sk.make_model(name, seed)
    preset[1].set_params(n_components=n_factors)
    with working("Finding the factors"):
        result = sk.describe_factors(
            preset, X, y, sets=sets, cause=code, sample_weight=weight, random_state=seed
        )
    say_result(result)
    shared.write_page(result, output, ", ".join(sources), notes)
