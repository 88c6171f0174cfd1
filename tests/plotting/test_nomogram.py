import numpy as np
import pytest
from matplotlib.figure import Figure

import sksurvomics as sk
from sksurvomics.plotting import plot_nomogram
from tests.inspection import by_hand
from tests.plotting.layout import check_layout


@pytest.fixture(scope="module")
def fitted():
    views = {"rna": ("count", 8), "mutation": ("binary", 2)}
    X, y = sk.make_cohort(200, views, missing=0, random_state=0).to_xy("os", strata="sex")
    return sk.SignatureCox(8).fit(X, y), X


def number(label):
    return float(label.replace("−", "-").replace(",", "").rstrip("%"))


@pytest.mark.parametrize(("omics_score", "width"), [(False, 7.2), (None, 3.6)])
def test_the_points_of_a_patient_lead_to_the_models_survival(fitted, omics_score, width):
    model, X = fitted
    table = sk.formula(model, "2y")
    display = plot_nomogram(table, X, omics_score=omics_score, ax=Figure((width, 1)))
    check_layout(display.figure_)
    scales = {name: rows.set_index("label").points for name, rows in display.data_.groupby("scale")}
    patient, total = X.iloc[[0]].assign(clinical__stage="III", clinical__age=np.nan), 0
    for column in model.features_ if omics_score is False else ():
        view, name = column.split("__")
        ticks = scales[f"{name} ({view})"].drop("unknown")
        patient[column], total = number(ticks.index[-1]), total + ticks.iloc[-1]
    if omics_score is None:
        rows = [row for row in by_hand.read(table) if row["view"] in ("rna", "mutation")]
        ticks = scales["Omics score"].drop("unknown").sort_values()
        score = by_hand.risk(rows, patient.iloc[0].to_dict())
        total = np.interp(score, ticks.index.map(number), ticks)
    total += scales["stage"]["III"] + scales["age"]["unknown"]

    ticks = scales[f"Overall survival at 2 years, {patient.strata__sex.item()}"].sort_values()
    log_hazard = np.log(-np.log(ticks.index.map(number) / 100))
    read = np.exp(-np.exp(np.polyval(np.polyfit(ticks, log_hazard, 1), total)))
    assert read == pytest.approx(model.predict_survival_function(patient, times=730.5).item(), 1e-5)
    assert max(
        scales[name].max() for name in scales if "surv" not in name and "Tot" not in name
    ) == pytest.approx(100)


def test_what_cannot_be_drawn_is_refused(fitted):
    model, X = fitted
    with pytest.raises(ValueError, match="X lacks the formula's 'clinical__age'"):
        plot_nomogram(model, X.drop(columns="clinical__age"))
    with pytest.raises(ValueError, match="the whole table"):
        plot_nomogram(sk.hazard_ratios(model), X)
    with pytest.raises(ValueError, match="give other times"):
        plot_nomogram(sk.formula(model, 0), X)
    X, y = sk.make_cohort(60, {"rna": ("continuous", 70)}, random_state=0).to_xy("os")
    with pytest.raises(ValueError, match=r"needs 73.*omics_score=True"):
        plot_nomogram(sk.make_model("multiview-cox").fit(X, y), X, omics_score=False)
