"""The New run page, without a browser."""

import pytest
from tests.dashboard.harness import DECAY
from tests.dashboard.pages import FAMILY, find_widget, get_html, open_page, rerun_page

from pinnspec.drafts import METHOD_KINDS, Draft, find_examples

pytestmark = pytest.mark.usefixtures("reset_server")


def get_text(page):
    return page.session_state["editor_state"].draft.text


def test_every_method_can_be_chosen_and_shows_its_options(tmp_path):
    page = open_page("new", tmp_path, FAMILY)
    for label, kinds in zip(
        ("Model", "Task sampler", "Point sampler", "Optimizer"), METHOD_KINDS.values(), strict=True
    ):
        assert find_widget(page.selectbox, label).options == list(kinds)
        kind, options_class = list(kinds.items())[-1]
        page.session_state["options"] = True
        page = rerun_page(find_widget(page.selectbox, label).select(kind))
        assert f"kind: {kind}" in get_text(page)
        labels = {widget.label for widget in (*page.selectbox, *page.text_input)}
        assert {name.replace("_", " ") for name in options_class.model_fields} - labels <= {"kind", "count"}
    assert get_text(page).startswith(FAMILY)


def test_controls_keep_typed_seeds_and_method_options(tmp_path):
    text = DECAY + "points:\n  kind: rar  # adaptive\n  strategy: distribution\nsweep:\n  seed: [7, 42]  # mine\n"
    page = open_page("new", tmp_path, text)
    for count, expected in ((3, "[7, 42, 43]"), (1, "[7]"), (2, "[7, 42]")):
        page = rerun_page(find_widget(page.number_input, "Seeds").set_value(count))
        assert get_text(page) == text.replace("[7, 42]", expected)
    page = rerun_page(find_widget(page.selectbox, "Point sampler").select("das"))
    assert "kind: das  # adaptive\nsweep" in get_text(page)
    assert "strategy: distribution" in get_html(page)
    page = rerun_page(find_widget(page.selectbox, "Point sampler").select("rar"))
    assert get_text(page) == text


def test_sweep_replaces_the_controls_that_it_overrides_and_a_bad_value_changes_nothing(tmp_path):
    page = open_page("new", tmp_path, DECAY + "points: {count: 500}\nsweep: {seed: [0, 1, 2]}\n")
    page = rerun_page(find_widget(page.text_input, "Point budgets").set_value("10, 20"))
    assert page.button("start").label == "Start 6 runs"
    control = find_widget(page.text_input, "Points per task")
    assert (control.value, control.disabled) == ("10, 20", True)
    text = get_text(page)
    page = rerun_page(find_widget(page.text_input, "Step limit").set_value("-1"))
    assert "Not changed" in get_html(page)
    assert get_text(page) == text
    assert find_widget(page.text_input, "Step limit").value == ""


def test_invalid_sweep_cannot_be_started_and_an_invalid_spec_can_be_saved(tmp_path):
    page = open_page("new", tmp_path, DECAY + "sweep:\n  points.count: [10, -1]\n")
    assert "Line 10:</b> With points.count=-1" in get_html(page)
    assert page.button("start").disabled
    page = rerun_page(open_page("new", tmp_path, "problem: [").button("save").click())
    assert "Writes mine.yaml" in get_html(page)
    assert page.get("download_button")[-1].proto.label == "Download"


def test_limits_have_standard_labels(tmp_path):
    page = rerun_page(find_widget(open_page("new", tmp_path, DECAY).text_input, "Time limit (s)").set_value("5"))
    page = rerun_page(find_widget(page.text_input, "Step limit").set_value("7"))
    assert get_text(page) == DECAY + "training: {max_seconds: 5, steps: 7}\n"


def test_blank_spec_replaces_the_text(tmp_path):
    assert get_text(rerun_page(open_page("new", tmp_path, DECAY).button("blank").click())) == Draft().text


def test_vector_equation_is_typeset_once(tmp_path):
    page = open_page("new", tmp_path, find_examples()["pressurized_pipe"].path.read_text())
    formulas = [element.value for element in page.latex]
    assert len(formulas) == len(set(formulas)) == 5


def test_option_that_is_a_boolean_or_a_name_is_a_choice(tmp_path):
    page = open_page("new", tmp_path, DECAY)
    page.session_state["options"] = True
    control = find_widget(rerun_page(page).selectbox, "slabs")
    assert control.options == ["true", "false", "separable"]
    assert get_text(rerun_page(control.select("separable"))) == DECAY + "training: {slabs: separable}\n"
