import pytest
from django.core.exceptions import ValidationError
from hypothesis import given
from hypothesis import strategies as st

from console.views.fields import AmountField
from runs.kernel.limits.catalog import CATALOG
from runs.kernel.limits.units import MOST, kind_of, parse_as, spell, spell_as


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("ms", "30 s", 30_000),
        ("ms", " 1.5Min ", 90_000),
        ("ms", "2\u00a0hours", 7_200_000),
        ("ms", "30,000", 30_000),
        ("bytes", "4 MB", 4_000_000),
        ("bytes", "256kib", 262_144),
        ("words", "40 MB", 5_000_000),
        ("words", "5000000", 5_000_000),
        ("count", "20k", 20_000),
        ("count", "1_000", 1000),
        ("money", "$0.05", 50_000),
        ("money", "0.07 USD", 70_000),
        ("money", "2400", 2400),
    ],
)
def test_an_amount_is_read_as_people_type_it(kind, text, value):
    assert parse_as(kind, text) == value


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        *(("ms", text) for text in ("1,5 s", "-1", "4 MB", "0.5 ms", "1e3", "soon", "9" * 100)),
        *(("money", text) for text in ("0.05", "$0.0000001", "€5")),
        ("count", "1.000"),
        ("words", "9 B"),
    ],
)
def test_a_doubtful_amount_is_refused_with_an_example(kind, text):
    with pytest.raises(ValueError, match=r"such as|like"):
        parse_as(kind, text)


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        ("ms", 1_800_000, "30 min"),
        ("ms", 90_000, "90 s"),
        ("bytes", 262_144, "256 KiB"),
        ("bytes", 64_000_000, "64 MB"),
        ("bytes", 8211, "8,211 B"),
        ("money", 50_000, "$0.05"),
        ("money", 1, "$0.000001"),
    ],
)
def test_an_amount_is_spelled_in_its_plainest_exact_unit(kind, value, text):
    assert spell_as(kind, value) == text


@given(st.sampled_from(list(CATALOG.values())), st.integers(1, 9999) | st.integers(1, MOST), st.sampled_from([1, 1024]))
def test_whatever_is_spelled_can_be_typed_back(limit, number, factor):
    assert parse_as(kind_of(limit), spell(limit, number * factor)) == number * factor


def test_a_bare_number_in_a_budget_is_dollars():
    field = AmountField("dollars")
    assert [field.clean(text) for text in ("5", "$5", "0.25", "0")] == [5_000_000, 5_000_000, 250_000, 0]
    with pytest.raises(ValidationError, match="in dollars"):
        field.clean("five")
