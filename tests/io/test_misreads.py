"""Files that a lenient reader would turn into wrong numbers."""

import random
from contextlib import suppress

import numpy as np
import pytest

from pinnspec.errors import InputError
from pinnspec.io.readers import read_table


def read_columns(text, required=("x", "t"), optional=("T", "Conc"), **options):
    table = read_table(text.encode(), "f.csv", required, optional, **options)
    return {name: column.tolist() for name, column in table.columns.items()}


def get_error(*arguments, **options):
    with pytest.raises(InputError) as caught:
        read_columns(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize("marker", "#%")
def test_line_that_fits_the_header_is_a_row(separator, marker):
    text = "probe,x\n#1,0.1\n# moved by hand, twice\n#2,0.2\nref,0.3\n".replace(",", separator).replace("#", marker)
    assert read_columns(text, ["x"]) == {"x": [0.1, 0.2, 0.3]}


def test_labeled_row_with_a_missing_value_is_reported():
    assert "f.csv:2: the value of x is missing" in get_error("probe,x\n#1,\n#2,0.2\n", ["x"])


def test_commented_out_numbers_are_skipped():
    assert read_columns("x,t\n#1,2\n3,4\n") == {"x": [3], "t": [4]}


@pytest.mark.parametrize("separator", ",\t ")
@pytest.mark.parametrize("heading", ["Conc (mol/(m^3))", "Conc / mM", "Conc/mM", "conc [kg/(m (s))]", "Conc (a, b)"])
def test_units_are_removed_from_headings(heading, separator):
    text = separator.join(["x", "t / s", heading, "T"]) + "\n" + separator.join("1234") + "\n"
    assert read_columns(text) == {"x": [1], "t": [2], "Conc": [3], "T": [4]}


def test_exact_heading_wins_over_a_ratio_and_may_contain_brackets():
    assert read_columns("x/L,x,re(p),im(p)\n1,2,3,4\n", ["x"], ["re(p)", "im(p)"]) == {
        "x": [2],
        "re(p)": [3],
        "im(p)": [4],
    }


@pytest.mark.parametrize("heading", ["Cnoc", "Con", "Conc_mM", "Concentration", "comp1.Conc", "Conc in mM"])
def test_misspelled_field_is_reported_and_can_be_mapped_or_ignored(heading):
    text = f"x,t,T,{heading}\n1,2,3,4\n"
    assert f"f.csv:1: the column '{heading}' would be ignored, but it resembles Conc" in get_error(text)
    assert read_columns(text, columns={"Conc": heading})["Conc"] == [4]
    assert "Conc" not in read_columns(text, columns={"Conc": None})


def test_unrelated_columns_are_ignored_and_described():
    table = read_table(b"time,x [m],T,T_std,probe\n1,2,3,4,a\n", "f.csv", ["x", "t"], ["T", "p"], columns={"t": "time"})
    assert table.header.describe_columns() == "columns t from 'time', x from 'x [m]', T; ignored 'T_std', 'probe'"


@pytest.mark.parametrize("marker", ["# ", "% ", ""])
@pytest.mark.parametrize("separator", ",\t ")
def test_second_block_is_read_by_its_header(marker, separator):
    text = "{}x,t,T\n1,2,3\n\n{}t,x,T\n5,4,6\n".replace(",", separator).format(marker, marker)
    table = read_table(text.encode(), "f.csv", ["x", "t"], ["T"])
    assert np.column_stack(list(table.columns.values())).tolist() == [[1, 2, 3], [4, 5, 6]]
    assert table.lines.tolist() == [2, 5]


def test_second_block_may_have_another_field():
    columns = read_columns("# x t T\n1 2 3\n# x t Conc\n4 5 6\n")
    np.testing.assert_array_equal([columns["T"], columns["Conc"]], [[3, np.nan], [np.nan, 6]])


def test_comment_that_may_be_a_header_is_reported():
    assert "f.csv:3: this comment may be a header" in get_error("# x t T\n1 2 3\n# t x error\n5 4 6\n")
    assert read_columns("# x t T\n1 2 3\n# x and t were reset here\n4 5 6\n")["x"] == [1, 4]


@pytest.mark.parametrize(
    "last_row", ["Total,1,10,26", "Grand total:,1,10,26", "mean,0.25,2.5,6.5", ",1,10,26", "Total,,,26", ",Sum,,26"]
)
def test_totals_row_is_reported(last_row):
    message = get_error(f"probe,x,t,T\na,0.1,1,5\nb,0.2,2,6\nc,0.3,3,7\nd,0.4,4,8\n{last_row}\n")
    assert message.startswith("f.csv:6:") and "delete" in message


@pytest.mark.parametrize(
    "text",
    [
        "kind,x,t\nstatic,1,1\nstatic,2,1\ntotal,1,2\ntotal,2,2\ntotal,3,2\n",
        "x,t\n0,0\n0.1,1\n0.2,2\n0.3,3\n",
        "x,t\n-2,0\n-1,0\n1,0\n2,0\n0,0\n",
    ],
)
def test_measurements_are_not_mistaken_for_totals(text):
    assert len(read_columns(text)["x"]) == text.count("\n") - 1


@pytest.mark.parametrize(
    "text",
    [
        '"x" "t" "T"\n"1" 0.5 2 3\n"2" 1.5 5 NA\n',
        '"x","t","T"\n"1",0.5,2,3\n"2",1.5,5,NA\n',
        "x\tt\tT\nleft\t0.5\t2\t3\nright\t1.5\t5\tNA\n",
        "#\tx\tt\tT\n0.5\t2\t3\n1.5\t5\tNA\n",
        "#\tx\tt\tT\n1\t0.5\t2\t3\n2\t1.5\t5\tNA\n",
    ],
)
def test_row_labels_without_a_heading_are_skipped(text):
    np.testing.assert_equal(read_columns(text), {"x": [0.5, 1.5], "t": [2, 5], "T": [3, np.nan]})


def test_unquoted_extra_number_is_ambiguous():
    assert "row number" in get_error("x t T\n1 0.5 2 3\n")


@pytest.mark.parametrize("separator", [",", "        "])
def test_comsol_time_columns_become_rows(separator):
    headings = ["X", "T (K) @ t=0", "Conc (mol/m^3) @ t=0", "T (K) @ t=1E-1", "Conc (mol/m^3) @ t=1E-1"]
    lines = ["% Model: rod.mph", "% " + separator.join(headings), separator.join("12345"), separator.join("67890")]
    expected = {"x": [1, 6, 1, 6], "t": [0, 0, 0.1, 0.1], "T": [2, 7, 4, 9], "Conc": [3, 8, 5, 0]}
    assert read_columns("\n".join(lines)) == expected


def test_comsol_parameter_sweep_gives_its_parameters():
    text = "% x   T (K) @ t=1, h=5   T (K) @ t=1, h=7\n0 1 2\n"
    assert read_columns(text, ["x", "t", "h"]) == {"x": [0, 0], "T": [1, 2], "h": [5, 7], "t": [1, 1]}
    assert "all named T" in get_error(text)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("x,time (s),probe 1\n1,2,3\n", {"t": "time", "T": "probe 1"}),
        ("x,T,t\n1,2,3\n", {"t": "T", "T": "t"}),
        ("x,a,b\n1,2,3\n", {"t": 2, "T": 3}),
        ("a,b,T\n1,2,3\n", {"x": 1, "t": 2}),
        ("1,2,3\n", ["x", "t", "T"]),
        ("Run 7\n# comment\n  3   2  9 1\n", ["T", "t", None, "x"]),
        ("1,0;2,0;3,0\n", {"x": 1, "t": 2, "T": 3}),
        ("a,b,c\n1,2,3\n", ["x", "t", "T"]),
    ],
)
def test_columns_are_mapped_by_heading_or_position(text, columns):
    assert read_columns(text, columns=columns) == {"x": [1], "t": [2], "T": [3]}


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("x,time\n1,2\n", {"time": "t"}, "maps 'time', which is not one of x, t"),
        ("x,t,T\n1,2,3\n", {"Conc": "c"}, "no column is named c"),
        ("x,t\n1,2\n", {"x": "t", "t": "t"}, "same column"),
        ("1,2,3,4\n", ["x", "t", "T"], "exactly 3 cells"),
        ("1,2\n", ["x", "T"], "does not list t"),
        ("1,2x,3\n4,5,6\n", ["x", "t", "T"], "f.csv:1: '2x'"),
        ("1,2\n4,5,6\n", {"x": 1, "t": 3}, "f.csv:1: the value of t is missing"),
    ],
)
def test_invalid_column_map_is_reported(text, columns, cause):
    assert cause in get_error(text, columns=columns)


def test_point_that_may_separate_thousands_is_reported():
    assert "f.csv:3: the point in '1.200' may mark" in get_error("x;t\n1;950\n2;1.200\n")
    assert read_columns("x;t\n0.5;950\n2;1.200\n")["t"] == [950, 1.2]


def test_arbitrary_text_is_read_or_rejected_without_a_crash():
    tokens = ["x", "t", "T", "x,t\n", "x t T\n", "1", "2.5", "1,2\n", "Total", " @ t=1", *',,;\t  \n\n\n#%"()/-\0é']
    rng = random.Random(0)
    for _ in range(1500):
        text = "".join(rng.choices(tokens, k=rng.randrange(25)))
        columns = rng.choice([None, None, ["x", "t"], {"x": 1, "t": 3}, {"t": 2}])
        with suppress(InputError):
            assert len(set(map(len, read_columns(text, columns=columns).values()))) == 1
