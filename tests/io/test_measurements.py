import numpy as np
import pytest

from pinnspec.checks import check
from pinnspec.errors import InputError
from pinnspec.problem.problem import build_problem
from pinnspec.spec.document import dump_spec, load_text

SPEC = """
problem:
  domain: {x: [0, L], t: [0, pi]}
  shapes: {gap: {kind: box, low: [0.4], high: [0.6]}}
  region: not gap
  parameters: {L: {range: [1, 2], scale: log}}
  fields: [T, c, {name: k, depends: [x]}]
  equations: [T_t = k*T_xx, c_t = T]
  data: DATA
"""


def read(content, data="[a.csv]"):
    return build_problem(load_text(SPEC.replace("DATA", data), files={"a.csv": content.encode()})).data


def test_columns_are_matched_by_name_and_an_empty_cell_is_not_measured():
    [data] = read("c,L,T,t,x,k\n,1,300,3.142,0.1,\n5,2,,0,1.5,\n", "[{file: a.csv, name: probes, weight: 3}]")
    assert (data.name, data.weight) == ("probes", 3)
    assert data.x.tolist() == [[0.1, 3.142], [1.5, 0]] and data.parameters.tolist() == [[1], [2]]
    assert list(data.values) == [0, 1]
    np.testing.assert_array_equal([data.values[0], data.values[1]], [[300, np.nan], [np.nan, 5]])


def test_field_needs_only_the_coordinates_that_it_depends_on():
    [data] = read("x,L,k\n0.2,1,7\n")
    assert data.x[0, 0] == 0.2 and 0 <= data.x[0, 1] <= np.pi and data.values[2].tolist() == [7]


def test_data_set_names_are_unique():
    sets = read("x,L,k\n0.2,1,7\n", "[a.csv, a.csv, {file: a.csv, name: equation 1}]")
    assert [data.name for data in sets] == ["a.csv", "a.csv (2)", "equation 1 (2)"]


@pytest.mark.parametrize(
    ("content", "lines", "cause"),
    [
        ("x,t,L,T\n0.1,1,1,1\n1.5,1,1,1\n\n0.5,1,1,1\n", [3, 5], "x = 1.5, t = 1 is outside the domain"),
        ("x,t,L,T\n0.1,1,-3,1\n", [2], "L = -3 is outside its range"),
        ("x,t,L,T,c\n0.1,1,1,1,\n0.1,1,1,,\n", [3], "T and c is missing"),
        ("x,t,L,T,k\n0.1,,1,,1\n0.1,,1,1,\n", [3], "t is missing"),
        ("x,L,T\n0.1,1,1\n", [1], "no column is named t"),
        ("x,t,L,temperature\n0.1,1,1,1\n", [1], "no column is named T or c or k; .*temperature"),
        ("x,t,L,T\n" + "9,1,1,1\n" * 30, [*range(2, 12), 0], "20 more rows"),
    ],
)
def test_errors_are_reported_by_row(content, lines, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(content)
    assert [(remark.file, remark.line) for remark in caught.value.remarks] == [("a.csv", line) for line in lines]


HEAT = """
problem:
  domain: {x: [0, 1]}
  fields: [T, Conc]
  equations: [T_xx = 0, Conc_xx = T]
  conditions: {boundary: [T = 1, Conc = 0]}
"""


@pytest.mark.parametrize("entry", ["data: [{file: a.csv%s}]", "reference: {file: a.csv%s}"])
def test_check_rejects_a_misspelled_column_until_it_is_mapped(entry):
    files = {"a.csv": b"x,T,Cnoc\n0.5,1,2\n"}
    document = load_text(f"{HEAT}  {entry % ''}", files=files)
    build_problem(document)  # As for a stored run.
    with pytest.raises(InputError, match=r"a\.csv:1: the column 'Cnoc'"):
        check(document)
    for columns in ("{Conc: Cnoc}", "{Conc: null}", "{Conc: 3}", "[x, T, null]"):
        document = load_text(f"{HEAT}  {entry % f', columns: {columns}'}", files=files)
        check(load_text(dump_spec(document.spec), files=files))


def test_totals_row_outside_the_domain_is_named_as_such():
    with pytest.raises(InputError, match=r"a\.csv:4: delete the totals row"):
        read("probe,x,t,L,T\na,0.9,2,1,1\nb,0.9,2,1,1\nTotal,1.8,4,2,2\n")


@pytest.mark.parametrize("columns", ["{T: 0}", "{T: 1.5}", "{T: [a]}", "3"])
def test_invalid_column_map_is_rejected_with_its_line(columns):
    with pytest.raises(InputError, match=":9: "):
        read("x,L,k\n0.2,1,7\n", f"[{{file: a.csv, columns: {columns}}}]")
