import pytest

TABLES = {
    "outcome.csv": """\
patient_id,os_time,os_event
007,1624,1
7,724.5,0
P-3,30,1
P-4,2532,0
P-5,,
""",
    "clinical.csv": """\
patient_id,age,sex,stage
P-4,70,male,II
007,58,female,I
7,61.5,male,
P-3,,male,III
""",
    "rna.csv": """\
patient_id,TP53,EGFR,MYC
P-3,-0.25,1200,3.5
7,0.5,,1.25
007,1.75,15,-2
""",
}


@pytest.fixture
def tables():
    return dict(TABLES)


@pytest.fixture
def folder(tmp_path_factory):
    """Write a small cohort, with some files replaced, added or (as None) left out."""

    def write(changes=(), base=TABLES):
        place = tmp_path_factory.mktemp("cohort")
        for name, content in (base | dict(changes)).items():
            if content is not None:
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                (place / name).write_bytes(
                    content.encode() if isinstance(content, str) else content
                )
        return place

    return write


@pytest.fixture
def assert_same():
    from pandas.testing import assert_frame_equal

    def check(cohort, expected):
        assert set(cohort.views) == set(expected.views)
        for name, view in expected.views.items():
            assert_frame_equal(cohort.views[name], view, check_like=True)
        assert_frame_equal(cohort.outcomes, expected.outcomes, check_like=True)

    return check
