import re
import shutil
import tomllib
from pathlib import Path

import pandas as pd

import sksurvomics as sk


def test_counts_and_notes(run, study, folder):
    shutil.copytree(folder, "study")
    clinical = pd.read_csv("study/clinical.csv")
    clinical.assign(days_to_death=1.0 * clinical.index).to_csv("study/clinical.csv", index=False)
    code, out, err = run("describe", "study")
    assert (code, err) == (0, "")
    assert re.search(rf"^rna +{len(study.views['rna'])} +12 ", out, re.MULTILINE)
    assert re.search(rf"^os +120 +{study.outcomes.os_event.sum():.0f} ", out, re.MULTILINE)
    assert "days_to_death" in out.partition("\nRead\n")[2] and "days_to_death:" not in out


def test_an_error_names_the_option_that_settles_it(run, study, folder):
    shutil.copytree(folder, "study")
    outcome = pd.read_csv("study/outcome.csv")
    table = outcome[["patient_id"]].assign(span=outcome.os_time, fate=outcome.os_event + 1)
    table.to_csv("study/outcome.csv", index=False)
    arguments = ["describe", "study"]
    for option in ["--define-endpoint", "os=span,fate"], ["--status-codes", "1=0,2=1"]:
        code, _, err = run(*arguments)
        assert code == 1 and option[0] in err
        arguments += option
    out = run(*arguments, "--views", "rna", "--patients-in", "rna=rows").out
    assert re.search(rf"^os +{len(study.views['rna'])} ", out, re.MULTILINE)
    assert not re.search("^mutation ", out, re.MULTILINE)


def test_names_stay_text_in_the_terminal(run, folder):
    shutil.copytree(folder, "study")
    clinical = pd.read_csv("study/clinical.csv")
    clinical["sex"] = clinical.sex.map({"male": "[bold]<b>x</b>", "female": "a\x1b[2Jb"})
    clinical.to_csv("study/clinical.csv", index=False)
    out = run("describe", "study").out
    assert "[bold]<b>x</b>" in out and "a\\x1b[2Jb" in out and "\x1b" not in out


def test_a_draft_and_one_edit(run, study, folder, tmp_path):
    shutil.copytree(folder, "study")
    outcome = pd.read_csv("study/outcome.csv")
    table = outcome[["patient_id"]].assign(span=outcome.os_time, fate=outcome.os_event)
    table.to_csv("study/outcome.csv", index=False)
    code, _, err = run("describe", "study")
    assert code == 1 and tomllib.loads(err.partition("\n")[2])["endpoints"] == {
        "os": ["span", "fate"]
    }
    assert run("describe", "study", "--write").code == 0
    file = tmp_path / "study/cohort.toml"
    file.write_text(file.read_text().replace("# endpoints", "endpoints"))
    assert re.search(rf"\nos +120 +{outcome.os_event.sum():.0f} ", run("describe", "study").out)
    assert run("describe", "study", "--write").code == 1


def test_each_cohort_keeps_its_own_unit(run):
    longest = 0
    for seed, (name, days) in enumerate({"a": 1, "b": 7}.items()):
        cohort = sk.make_cohort(60, {"rna": ("continuous", 3)}, random_state=seed)
        outcomes = cohort.outcomes.assign(os_time=cohort.outcomes["os_time"] * (seed + 1) / days)
        longest = max(longest, (outcomes["os_time"] * outcomes["os_event"]).max() * days)
        sk.write_cohort(sk.Cohort(cohort.views, outcomes.filter(like="os_")), name)
    Path("b/cohort.toml").write_text('time_unit = "weeks"')
    assert run("fit", "a", "b", "--time-unit", "days", "-m", "clinical").code == 0
    assert sk.load_model("model.skops")["cox"].unique_times_[-1] >= longest - 1e-6
