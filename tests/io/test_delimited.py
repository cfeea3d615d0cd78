import numpy as np
import pytest

from pinnspec.errors import InputError
from pinnspec.io import table
from pinnspec.io.readers import read_table

CLEAN = "x,t,u\n0.5,0,-1.25\n1.5,2e-3,1200.5\n"
EXPECTED = {"x": [0.5, 1.5], "t": [0, 0.002], "u": [-1.25, 1200.5]}


def read(content, required=("x", "t"), optional=("u",)):
    result = read_table(content.encode() if isinstance(content, str) else content, "f.csv", required, optional)
    return {name: column.tolist() for name, column in result.columns.items()}


def get_diagnostics(content, *names):
    with pytest.raises(InputError) as caught:
        read(content, *names)
    assert {remark.file for remark in caught.value.remarks} == {"f.csv"}
    return [(remark.line, remark.message) for remark in caught.value.remarks]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " ", "   ", ", ", " ; ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", "\n\n", "\n,,\n", ",,\n", "\n  \n")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
        ("Température °C\n" + CLEAN).encode("cp1252"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.rstrip(),
        CLEAN.upper(),
        CLEAN.replace("-", "−"),
        CLEAN.replace("e", "D"),
        CLEAN.replace("1200.5", '"1,200.5"'),
        CLEAN.replace("\n1.5", '\n# moved the probe, "by hand\n1.5'),
        CLEAN.replace("\n1.5", "\nx,t,u\n1.5"),
        CLEAN.replace("u\n", "u\nm,s,1/s\n"),
        CLEAN.replace("x,t,u", "x [m],t (s),u(x,t)"),
        CLEAN.replace("u\n", "u\n-,-,-\n"),
        f"```csv\n{CLEAN}```\n",
        "# " + CLEAN,
        "Readings of u at x and t\nRun 3\n\n" + CLEAN,
        "# x t u\n# x, t: where and when\n" + CLEAN,
        "sep=;\nx;t;u\n0,5;0;-1,25\n1,5;0,002;1.200,5\n",
        "x;t;u\n0,5;0;-1,25\n1,5;0,002;1\u202f200,5\n",
        "x;note, if any;t;u\n0,5;a, b;0;-1,25\n1,5;;0,002;1200,5\n",
        '"x","t","u"\n"0,5","0","-1,25"\n"1,5","0,002","1200,5"\n',
        ',u,probe,t,x\n0,-1.25,"a,\nb",0,0.5\n1,1200.5,c,2e-3,1.5\n',
        "% Model: rod\n% x    t    u (K)\n  0.5\t0  -1.25\n  1.5 2e-3  1200.5 \n",
    ],
)
def test_csv_dialects_parse_like_the_canonical_file(content):
    assert read(content) == EXPECTED


def test_floats_survive_a_round_trip_and_rows_keep_their_lines():
    values = np.random.default_rng(0).normal(size=3000) * 10.0 ** np.linspace(-200, 200, 3000)
    content = "title\nx\n" + "".join(f"{value!r}\n\n" for value in values.tolist())
    result = read_table(content.encode(), "f.csv", ["x"])
    assert np.array_equal(result.columns["x"], values)
    assert np.array_equal(result.lines, 3 + 2 * np.arange(3000))


def test_columns_come_in_the_order_of_the_file():
    assert list(read("u,t,x\n1,2,3\n")) == ["u", "t", "x"]


def test_names_that_differ_only_in_case():
    assert read("T,X,t\n300,1,2\n", ["x", "t"], ["T"]) == {"T": [300], "x": [1], "t": [2]}
    assert "no column is named t" in get_diagnostics("x,T\n1,300\n", ["x", "t"], ["T"])[0][1]


def test_undecodable_column_name_is_reported():
    [(line, message)] = get_diagnostics("x,t,u,θ\n1,2,3,4\n".encode("cp1253"), ["x", "t"], ["u", "θ"])
    assert line == 1 and "no column is named θ" in message and "UTF-8" in message
    assert read("x,t,u,Fühler\n1,2,3,4\n".encode("cp1252")) == {"x": [1], "t": [2], "u": [3]}


def test_lone_column_may_have_decimal_commas():
    assert read("x\n0,5\n1,250\n", ["x"]) == {"x": [0.5, 1.25]}


@pytest.mark.parametrize("blank", ["", "NaN", "n/a", "#N/A", "-"])
def test_blank_is_missing_unless_its_column_is_optional(blank):
    assert np.isnan(read(f"u,x,t\n{blank},1,2\n")["u"]).all()
    assert get_diagnostics(f"x,t,u\n1,2,3\n\n{blank},2,3\n") == [(4, "the value of x is missing")]


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("", 0, "no header"),
        ("1,2,3\n4,5,6\n", 0, "no header"),
        (b"PK\3\4\24\0\0\0\10\0", 0, "save it as CSV"),
        ("x,t,u\n", 1, "no rows"),
        ("title\nx,time,u\n1,2,3\n", 2, "no column is named t"),
        ("x,t,x\n1,2,3\n", 1, "columns 1 and 3"),
        ("x,t,u\n1,2,3\n1,two,3\n", 3, "'two' in column t"),
        ("x,t,u\n1,two,3\n1,2,3\n", 2, "'two' in column t"),
        ("x,t,u\n−1,−2,lost\n1,2,3\n", 2, "'lost' in column u"),
        ("x,t,u\n#REF!,#REF!,#REF!\n1,2,3\n", 2, "'#REF!' in column x"),
        ("x\t\tt\t\tu\n1\t2\t3\n", 2, "3 cells and the header 5"),
        ("x,t,u\n1,2,inf\n", 2, "not a finite number"),
        ("x,t,u\n1,2,1_0\n", 2, "not a finite number"),
        ("x,t,u\n1,2,3\n#DIV/0!,2,3\n", 3, "#DIV/0!"),
        ("x,t,u\n0,5,0,2,1,5\n", 2, "decimal commas"),
        ("x t u\n1 2 3\n1 3\n", 3, "2 cells"),
        ('x,t,u\n1,2,"1,200"\n', 2, "decimals or thousands"),
        ("x;t;u\n0,5;1;2\n1.200;1;2\n", 3, "decimal marks"),
        ('x,t,note\n1,2,"open\n3,4,b\n', 2, "quotation mark"),
        pytest.param("x,t\n" + "1," * 100_000, 2, "longer than", id="long line"),
    ],
)
def test_error_reports_line_and_cause(content, line, cause):
    [(actual, message)] = get_diagnostics(content)
    assert actual == line and cause in message


def test_error_count_is_limited():
    assert [line for line, _ in get_diagnostics("x,t\n" + "1,\n" * 5000)] == [*range(2, 12), 0]


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES"])
def test_file_over_a_size_limit_is_rejected(monkeypatch, limit):
    monkeypatch.setattr(table, limit, 1)
    assert "limit" in get_diagnostics(CLEAN)[0][1]
