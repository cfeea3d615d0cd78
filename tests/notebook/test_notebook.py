import re
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from tests.problems import ODE

import pinnspec
from pinnspec.notebook.display import format_problem

NOTEBOOK_PATH = Path(__file__).parents[2] / "docs" / "notebook.ipynb"


class RecordingClient(NotebookClient):
    """Also keeps the display updates, which leave no trace in the executed notebook."""

    updates = ()

    def process_message(self, message, cell, cell_index):
        if message["msg_type"] == "update_display_data":
            self.updates += (message["content"]["data"]["text/html"],)
        return super().process_message(message, cell, cell_index)


def test_example_notebook_runs_and_displays_rich_output(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    client = RecordingClient(nbformat.read(NOTEBOOK_PATH, 4), timeout=600, startup_timeout=300)
    cells = [cell for cell in client.execute().cells if cell.cell_type == "code"]
    problem, run, chart, values, comparison, runs = (cell.outputs[-1].data for cell in cells)
    assert r"\frac{\mathrm{d}^{2} T}" in problem["text/markdown"]
    assert ">verified<" in run["text/html"]
    assert any("<progress value=" in update for update in client.updates)
    assert "m = 2.5" in chart["text/html"]
    temperatures = np.array(re.findall(r"[\d.]+", values["text/plain"]), dtype=float)
    np.testing.assert_allclose(temperatures, 1 / np.cosh([1.5, 2.5, 3.5]), atol=1e-3)
    assert ">model.width<" in comparison["text/html"]
    assert runs["text/html"].count(">rod<") == 2


def test_dict_text_and_file_give_the_same_spec_and_read_files_from_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    Path("../readings.csv").write_text("t,u\n0,1\n")
    text = ODE + "  data: [{file: ../readings.csv}]\ntraining: {steps: 5}\n"
    Path("spec.yaml").write_text(text)
    problem = {"domain": {"t": (0, np.int64(1))}, "fields": ["u"], "equations": ["u_t = -u"]}
    problem |= {"conditions": {"t = 0": "u = 1"}, "reference": {"exact": {"u": "exp(-t)"}}}
    values = {"problem": problem | {"data": [{"file": Path("../readings.csv")}]}, "training": {"steps": 5}}
    specs = [pinnspec.check(source).document.spec for source in ("spec.yaml", text, values)]
    assert specs[0] == specs[1] == specs[2]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (3, "not int"),
        ({"problem": {"define": {"f": lambda x: x}}}, "Python function"),
        (ODE.replace("-u\n", "-w\n"), r"spec\.yaml:5"),
    ],
)
def test_invalid_python_spec_is_an_input_error(spec, message):
    with pytest.raises(pinnspec.InputError, match=message):
        pinnspec.check(spec)


def test_names_are_displayed_as_text():
    assert "<b>" not in format_problem(pinnspec.check(ODE, {"name": "<b>![x](y)"}))
