import pytest

from sksurvomics.core.units import conversion, describe_time, parse_time, round_horizons


@pytest.mark.parametrize(
    "typed", ["5y", "60m", "60 Months", " 5 yrs", "1826.25d", "1826.25", 1826.25]
)
def test_spellings_of_five_years(typed):
    assert parse_time(typed, "days") == pytest.approx(1826.25)


@pytest.mark.parametrize("typed", ["5x", "y", "-1", "inf", "nan", "", None])
def test_what_is_no_time_is_refused(typed):
    with pytest.raises(ValueError, match="is not a time"):
        parse_time(typed, "days")


def test_a_unit_is_never_guessed():
    assert parse_time("1e3", None) == 1000
    assert conversion(None, None) is None
    assert conversion("cycles", "days") is None
    with pytest.raises(ValueError, match="time_unit="):
        parse_time("5y", None)


def test_default_horizons_are_round_and_within_follow_up():
    assert round_horizons("months", 80) == [12, 36, 60]
    assert round_horizons("months", 30) == [6, 12, 24]
    assert round_horizons("days", 20) is round_horizons(None, 5000) is None
    shown = [describe_time(time, "days") for time in (365, 1825, 182.625, 400)]
    assert describe_time(72.4, "years") == "72.4 years"
    assert shown == ["1 year", "5 years", "6 months", "400 days"]
