"""What every way to a cohort must get right: statuses, times, and pairing by ID."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest

from sksurvomics import Cohort, PenalizedCox, read_cbioportal, read_cohort, read_xena
from tests.data import EVENT, TIME, X1, X2

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:Dropped")
IDS = pd.Index([f"s{i}" for i in range(10)], name="patient_id")
OUTCOMES = pd.DataFrame({"os_time": TIME, "os_event": EVENT * 1}, IDS)
X, Z = pd.DataFrame({"x": X1}, IDS), pd.DataFrame({"z": X2}, IDS)


def frames(views, outcomes, place):
    return Cohort(views, outcomes)


def csv(views, outcomes, place):
    for name, table in (views | {"outcome": outcomes}).items():
        (table.T if name == "cnv" else table).to_csv(place / f"{name}.csv")
    return read_cohort(place)


def parquet(views, outcomes, place):
    for name, table in (views | {"outcome": outcomes}).items():
        table.to_parquet(place / f"{name}.parquet")
    return read_cohort(place)


def workbook(views, outcomes, place):
    with pd.ExcelWriter(place / "study.xlsx") as book:
        for name, table in (views | {"outcome": outcomes}).items():
            table.to_excel(book, sheet_name=name)
    return read_cohort(place / "study.xlsx")


def modalities(views, outcomes, place):
    mdata = mudata.MuData({name: anndata.AnnData(table) for name, table in views.items()})
    mdata.obs = mdata.obs.join(outcomes)
    return Cohort.from_mudata(mdata)


def cbioportal(views, outcomes, place):
    outcomes.to_csv(place / "data_clinical_patient.txt", sep="\t")
    for name, table in views.items():
        file = {"rna": "data_mrna.txt", "cnv": "data_cna.txt"}[name]
        table.T.to_csv(place / file, sep="\t", index_label="Hugo_Symbol")
    return read_cbioportal(place)


def xena(views, outcomes, place):
    outcomes.to_csv(place / "survival", sep="\t", index_label="sample")
    for name, table in views.items():
        table.T.to_csv(place / name, sep="\t", index_label="sample")
    return read_xena({name: place / name for name in views}, survival=place / "survival")


PORTALS = [cbioportal, xena]
every = pytest.mark.parametrize("read", [frames, csv, parquet, workbook, modalities, *PORTALS])


def coefficients(cohort):
    """Return unpenalised coefficients; the tests' values are from scikit-survival."""
    views = [view for view in ("rna", "cnv") if view in cohort.views]
    return PenalizedCox(0, ties="breslow").fit(*cohort.to_xy("OS", views)).coef_


def first(column, value):
    return OUTCOMES.assign(**{column: [value, *OUTCOMES[column].iloc[1:]]})


@every
@pytest.mark.parametrize("step", [1, -1])
def test_tables_are_paired_by_id(read, step, tmp_path):
    cohort = read({"rna": X, "cnv": Z[::-1]}, OUTCOMES[::step], tmp_path)
    assert coefficients(cohort) == pytest.approx([1.205715, 0.545694], abs=1e-6)


@every
@pytest.mark.parametrize("dtype", [bool, np.float32])
def test_the_type_of_a_number_does_not_matter(read, dtype, tmp_path):
    outcomes = OUTCOMES.astype({"os_event": dtype, "os_time": int})
    cohort = read({"rna": X, "cnv": Z.astype(dtype)}, outcomes, tmp_path)
    assert coefficients(cohort) == pytest.approx([1.205715, 0.545694], abs=1e-6)
    assert cohort.views["cnv"]["z"].dtype == np.float32


@every
def test_a_status_coded_1_and_2_is_refused(read, tmp_path):
    with pytest.raises(ValueError, match="holds '1', '2'"):
        read({"rna": X}, OUTCOMES.assign(os_event=EVENT + 1), tmp_path)


@every
def test_a_status_in_words_is_understood_or_refused(read, tmp_path):
    outcomes = OUTCOMES.assign(os_event=np.where(EVENT, "1:DECEASED", "0:LIVING"))
    if read is frames:
        with pytest.raises(ValueError, match="'0:LIVING', '1:DECEASED'"):
            read({"rna": X}, outcomes, tmp_path)
    else:
        assert coefficients(read({"rna": X}, outcomes, tmp_path)) == pytest.approx([0.977656])


@every
@pytest.mark.parametrize("column", OUTCOMES)
def test_a_blank_outcome_is_unknown(read, column, tmp_path):
    found, y = read({"rna": X}, first(column, np.nan), tmp_path).to_xy("os")
    assert found.index.tolist() == IDS[1:].tolist()
    assert y.tolist() == list(zip(EVENT[1:], TIME[1:], strict=True))


@every
@pytest.mark.parametrize(("time", "flaw"), [(-1, "negative"), (np.inf, "infinite")])
def test_an_impossible_time_never_reaches_a_model(read, time, flaw, tmp_path):
    if read in PORTALS and time < 0:  # their files are not the user's to correct
        assert "s0" not in read({"rna": X}, first("os_time", time), tmp_path).to_xy("os")[0].index
    else:
        with pytest.raises(ValueError, match=f"'os_time'.*{flaw}"):
            read({"rna": X}, first("os_time", time), tmp_path)
