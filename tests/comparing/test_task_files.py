import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.comparing.checks import judge, parse_checks
from runs.comparing.task_files import read_tasks, write_tasks
from runs.comparing.tasks import TaskSpec
from runs.kernel.errors import Refusal

COST = TaskSpec("Cost", "What, in €?", "demo:shop", None, [{"contains": "499"}])
AWKWARD = st.text("=+-@'\",;\t\r\n aé\u2028{", min_size=1, max_size=8).filter(str.strip)


@given(st.lists(st.tuples(AWKWARD, st.lists(AWKWARD, max_size=3), st.booleans()), min_size=1, max_size=4))
def test_an_export_imports_back_equal_and_holds_no_formula(drawn):
    tasks = [
        TaskSpec.parse(
            {"name": f"{text}{number}", "message": text, "contains": contained, "command": text}
            | ({"input": {"a": text}, "schema": {"const": text}} if is_structured else {})
        )
        for number, (text, contained, is_structured) in enumerate(drawn)
    ]
    for format in "jsonl", "csv":
        assert read_tasks(write_tasks(tasks, format), "tasks").tasks == tasks
    rows = csv.reader(io.StringIO(write_tasks(tasks, "csv").decode("utf-8-sig"), newline=""))
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffname,message,workspace,contains\r\nCost,"What, in €?",demo:shop,499\r\n,,,\r\n',
        "sep=;\nName ; Prompt ; Workspace ; Expected;;\n\nCost ; What, in €? ; demo:shop ; 499;;\n",
        "Our tasks, March\n\nname\tmessage\tworkspace\tcontains 1\nCost\tWhat, in €?\tdemo:shop\t499",
        '\n{"name": "Cost", "input": "What, in €?", "workspace": "demo:shop", "contains": 499}\r\n\r\n',
        '```jsonl\n# Ours\n{"name": "Cost", "text": "What, in €?", "workspace": "demo:shop", "contains": "499"},\n```',
        '[\n {"name": "Cost",\n  "message": "What, in €?", "workspace": "demo:shop", "checks": [{"contains": "499"}]}]',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    assert read_tasks(text.encode(), "tasks").tasks == [COST]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2", "no header row"),
        (b"message\n", "holds no task"),
        (b"message\nWhat, then?", "row 2: has more cells"),
        (b'message\n"Never closed\nMore', "row 2: not valid CSV"),
        (b"message,contians\nHi,x", "did you mean contains"),
        (b"name,message\na,Hi\na,Ho", "row 3: name: an earlier task"),
        (b"message\ncaf\xe9", "CSV UTF-8"),
        (b'{"message": "a"}\n{"message": "b",}', "line 2: not valid JSON"),
        (b'{"message": "a"}\n\n{"message": "b", "matches": "("}', "line 3: matches: not a valid pattern"),
        (b'{"message": "a", "schema": {"type": 5}}', "not a valid JSON Schema"),
        (b"message\n" + b"a\n" * 2001, "more than 2,000"),
    ],
)
def test_a_fault_is_named_with_its_place(data, cause):
    with pytest.raises(Refusal, match=cause):
        read_tasks(data, "tasks")


def test_other_columns_are_reported_and_unnamed_tasks_stay_apart():
    start = "word " * 20
    file = read_tasks(f"message,comment\n{start}a,x\n{start}b,\n{start}b,".encode(), "tasks")
    assert len({task.name for task in file.tasks}) == 3 and file.ignored == ["comment"]


SCHEMA = {"required": ["n"], "properties": {"n": {"$ref": "#/$defs/n", "default": 1}}, "$defs": {"n": {"minimum": 1}}}


@pytest.mark.parametrize(
    ("check", "passing", "failing"),
    [
        ({"contains": "SQL injection"}, "An sql Injection.", "An injection."),
        ({"matches": r"^\d+$"}, "499\n", "499 cents"),
        ({"schema": SCHEMA}, '```json\n{"n": 2}\n```', "{}"),
        ({"schema": SCHEMA}, '{"n": 1}', '{"n": 0}'),
        ({"schema": {}}, "[]", "Not JSON."),
    ],
)
def test_checks_of_the_answer(check, passing, failing):
    [check] = parse_checks([check])
    assert judge(check, passing, {})["passed"] and not judge(check, failing, {})["passed"]
