import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from runs.journal import search_index
from runs.models import Run
from runs.models.fields import id_floor
from runs.models.search import SearchEntry

MESSAGES = [
    "Prüfe die ÄNDERUNG in der Straße",
    "ΣΊΣΥΦΟΣ Привет МИР",
    "查看这个代码",
    'a "100%" _sure_ OR* thing',
    "Cafe\u0301",
]


@pytest.fixture
def store(install, past_run):
    install("mine")
    return lambda message, **more: past_run("mine", message=message, **more)


def found(text):
    return set(Run.objects.filter(search_index.mentioning(text)).values_list("message", flat=True))


@pytest.mark.parametrize("most_candidates", [1, 900])
def test_any_part_of_a_message_is_found_in_any_case(store, monkeypatch, most_candidates):
    monkeypatch.setattr(search_index, "MOST_CANDIDATES", most_candidates)
    monkeypatch.setattr(search_index, "BATCH_RUNS", 2)
    for message in MESSAGES:
        store(message)
    wanted = {"änderung": 0, "STRASSE": 0, "σίσυφος": 1, "вет мир": 1, "代码": 2, "这个代": 2, '"100%" _': 3, "or*": 3}
    for text, index in (wanted | {"CAFÉ": 4}).items():
        assert found(text) == {MESSAGES[index]}, text
    assert found("1%sure") == found("die der") == set()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.text("aßSs É\"%_\\'*\n", min_size=1, max_size=12), st.text("aßSs É\"%_\\'*", min_size=1, max_size=4))
def test_the_index_finds_what_reading_every_message_would(store, message, text):
    store(message)
    messages = Run.objects.values_list("message", flat=True)
    assert found(text) == {each for each in messages if text.casefold() in each.casefold()}


def test_a_run_that_is_stored_late_is_found_and_a_deleted_one_is_not(store):
    first = store("first needle", owner_name="Émile")
    assert found("ÉMILE") == {"first needle"}
    store("late needle", id=id_floor(time.time() - 600) + "0" * 19)
    first.delete()
    assert found("needle") == {"late needle"} and SearchEntry.objects.count() == 1
