import re
import shutil

import pandas as pd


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
        assert code == 1 and option[0] in err and err.count("\n") == 1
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
