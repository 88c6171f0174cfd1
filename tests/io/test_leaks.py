"""No outcome reaches X, whatever it is called and whichever way it comes in."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest

from sksurvomics import Cohort, read_cohort
from sksurvomics.core.cohort import ReadWarning
from sksurvomics.core.leaks import is_follow_up

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
BASELINE = ["age", "er_status", "smoking_years", "recurrence_score", "prior_relapse", "ecog_status"]


@pytest.fixture
def tables(cohort):
    outcomes, rng = cohort.outcomes, np.random.default_rng(0)
    time, dead = outcomes["os_time"], outcomes["os_event"] == 1
    noisy = [
        *BASELINE,
        "DURABLE_CLINICAL_BENEFIT",
        "best response",
        "Relapse",
        "lastContact",
        "DFS",
    ]
    clinical = pd.DataFrame(
        rng.integers(3, size=(len(time), len(noisy))), time.index, noisy
    ).assign(
        vital_status=np.where(dead, "Dead", "Alive"),
        days_to_death=time.where(dead),
        OS_MONTHS=time / 30,
        col_a=(time / 30.4).round(1),
        col_b=np.where(dead, "x", "y"),
        col_c=pd.Series("cancer", time.index).where(dead),
        seen="2020-01-31",
        sample_id=[f"s{i}" for i in range(len(time))],
    )
    rna = cohort.views["rna"].assign(EFS=1.0, OS9=2.0, **{"pfs.time": 3.0})
    return outcomes, clinical.join(outcomes[["pfs_time", "pfs_event"]]), rna


def check(cohort):
    assert list(cohort.views["clinical"]) == BASELINE
    assert list(cohort.views["rna"])[-2:] == ["EFS", "OS9"]


def test_folder(tables, tmp_path):
    for name, table in zip(["outcome", "clinical", "rna"], tables, strict=True):
        table.to_csv(tmp_path / f"{name}.csv")
    with pytest.warns(ReadWarning, match="DURABLE_CLINICAL_BENEFIT"):
        check(read_cohort(tmp_path))
    with pytest.warns(ReadWarning):
        clinical = read_cohort(tmp_path, covariates=["relapse", "col_b"]).views["clinical"]
    assert list(clinical) == [*BASELINE, "relapse"]
    for name in "vital_status", "pfs_time", "days to death":
        with pytest.raises(ValueError, match="never a feature"):
            read_cohort(tmp_path, covariates=[name])
    with pytest.raises(ValueError, match="unknown column 'weight'"):
        read_cohort(tmp_path, covariates=["weight"])


def test_mudata(tables):
    outcomes, clinical, rna = tables
    modality = anndata.AnnData(rna, obs=outcomes.loc[rna.index].assign(depth=1.0))
    mdata = mudata.MuData({"rna": modality})
    mdata.obs = mdata.obs.join(clinical)
    with pytest.warns(ReadWarning):
        cohort = Cohort.from_mudata(mdata)
    check(cohort)
    pd.testing.assert_frame_equal(cohort.outcomes, outcomes.loc[rna.index], check_like=True)


def test_frames(tables):
    outcomes, clinical, rna = tables
    with pytest.warns(ReadWarning, match="never a feature"):
        X, _ = Cohort({"clinical": clinical, "rna": rna}, outcomes).to_xy("os")
    leaks = ["vital_status", "days_to_death", "OS_MONTHS", "col_a", "col_b", "col_c", "pfs_event"]
    assert not {f"clinical__{name}" for name in leaks} & set(X)
    assert "rna__pfs.time" not in X


def test_a_strong_covariate_stays(cohort):
    clinical = cohort.true_risk.to_frame("risk")
    assert list(Cohort({"clinical": clinical}, cohort.outcomes).views["clinical"]) == ["risk"]


@pytest.mark.parametrize("view, width", [("clinical", 3), ("rna", 3), ("rna", 2000)])
def test_copies_are_found_by_their_values(cohort, view, width):
    time, dead = cohort.outcomes["os_time"], cohort.outcomes["os_event"]
    rng = np.random.default_rng(0)
    genes = pd.DataFrame(rng.poisson(0.3, (len(time), width)), time.index).add_prefix("G")
    copies = {"T": time, "E": dead + 1, "log": np.log1p(time), "dtd": time.where(dead == 1)}
    if view == "clinical":
        kinds = rng.choice(["a", "b"], len(time))
        copies["state"] = np.char.add(np.where(dead, "D", "A"), kinds)
        copies["late"] = time > time.median()
    with pytest.warns(ReadWarning, match="never a feature"):
        kept = Cohort({view: genes.assign(**copies)}, cohort.outcomes).views[view]
    assert list(kept) == list(genes)


def test_a_chance_match_among_many_genes_stays():
    event = np.arange(16) < 5
    outcomes = pd.DataFrame({"os_time": np.arange(16) * 7 % 16, "os_event": event})
    genes = pd.DataFrame(np.random.default_rng(0).random((16, 20_000)) < 0.3)
    assert genes.eq(event, axis=0).all().any()
    assert Cohort({"mutation": genes}, outcomes).views["mutation"].shape == genes.shape


def test_names_of_follow_up():
    later = ["days_from_baseline_to_death", "baseline_to_relapse", "treatment_duration", "TTF"]
    later += ["LFS_MONTHS", "lfs_status"]
    baseline = ["survivin_ihc", "vital_capacity", "living_alone", "baseline_tumor_status"]
    assert list(filter(is_follow_up, later + baseline)) == later


def test_a_copy_of_the_status_is_found_among_competing_causes():
    rng = np.random.default_rng(0)
    cause = pd.Series(rng.integers(3, size=90))
    outcomes = pd.DataFrame({"os_time": rng.uniform(1, 900, 90), "os_event": cause})
    copies = {"group": np.where(cause > 0, "DOD", "NED"), "first": cause == 1, "second": cause == 2}
    clinical = pd.DataFrame({"age": rng.normal(60, 9, 90), **copies})
    with pytest.warns(ReadWarning):
        cohort = Cohort({"clinical": clinical}, outcomes, causes=["os"])
    assert list(cohort.views["clinical"]) == ["age"]
