from collections import namedtuple

import pytest

from sksurvomics import make_cohort
from sksurvomics.cli import main
from sksurvomics.io import write_cohort

Result = namedtuple("Result", "code out err")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return Result(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def study():
    views = {"rna": ("continuous", 12), "mutation": ("binary", 5)}
    return make_cohort(120, views, random_state=0)


@pytest.fixture(scope="session")
def folder(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "study"
    write_cohort(study, path)
    return path
