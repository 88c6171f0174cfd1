"""Draw the README's figure: the models' scores, their gains, and the leader's risk groups.

python examples/readme_figure.py tcga_blca/ --time-unit days --output docs/images/comparison.png
python examples/readme_figure.py --quick
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

from sksurvomics import PRESETS, RepeatedSurvivalKFold, compare, make_cohort, read_cohort
from sksurvomics.plotting import plot_comparison, plot_gain, plot_risk_groups


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cohort", nargs="?", type=Path, help="a folder; simulated by default")
    parser.add_argument("--endpoint", default="os")
    parser.add_argument("--models", nargs="+", choices=PRESETS, help="every preset by default")
    parser.add_argument("--repeats", type=int, default=10, help="of five folds")
    parser.add_argument("--time-unit", help="of the outcome table, such as days")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--run", type=Path, help="a run folder to keep, or to resume")
    parser.add_argument("--output", default="comparison.png", help="the image to write")
    parser.add_argument("--quick", action="store_true", help="two linear models, three folds")
    args = parser.parse_args()

    if args.cohort:
        cohort, name = (
            read_cohort(args.cohort, time_unit=args.time_unit),
            args.cohort.resolve().name,
        )
    else:
        cohort, name = make_cohort(200 if args.quick else 400, random_state=0), "Simulated cohort"
    X, y = cohort.to_xy(args.endpoint)
    models = args.models or (["linear-cox", "multiview-cox"] if args.quick else list(PRESETS))
    folds = (3, 1) if args.quick else (5, args.repeats)
    result = compare(
        models,
        X,
        y,
        cv=RepeatedSurvivalKFold(*folds, random_state=0),
        endpoint=args.endpoint,
        n_jobs=args.jobs,
        output=args.run,
    )
    print(result)

    figure = plt.figure(figsize=(10.8, 4.5), layout="constrained")
    scores, gains, groups = (part.subplots() for part in figure.subfigures(1, 3, wspace=0.04))
    plot_comparison(result, ax=scores)
    plot_gain(result, ax=gains)
    display = plot_risk_groups(
        result,
        time_unit=cohort.time_unit,
        max_time=result.held_out(result.leader).time.quantile(0.98),
        ax=groups,
    )
    figure.suptitle(
        f"{name}, {args.endpoint}: {len(y):,} patients, {y['event'].sum():,} events, "
        f"{folds[1]} × {folds[0]} folds",
        fontsize=10,
        parse_math=False,
    )
    print(f"Wrote {display.save(args.output, dpi=160)}")


if __name__ == "__main__":
    main()
