"""The page that compares runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from textwrap import shorten

import pandas as pd
import streamlit as st

from pinnspec import api
from pinnspec.plotting import PALETTE, Axis, Panel, make_line_chart
from pinnspec_dashboard import frames, session, variants
from pinnspec_dashboard.run_cache import has_weights
from pinnspec_dashboard.url_widgets import select_tab
from pinnspec_dashboard.views import solution, training
from pinnspec_dashboard.widgets import (
    render_caption,
    render_controlled_widget,
    render_notice,
    render_panel,
    render_table,
    render_title,
)
from pinnspec_storage import Curve, Run

MAX_CURVE_COUNT = len(PALETTE)
MAX_SOLUTION_COUNT = 7
DEFAULT_RUN_COUNT = 6
CURVE_TITLES = {
    "error": "Error",
    "training_task_error": "Error at training tasks",
    "estimated_error": "Estimated error",
    "residual": "Validation residual",
    "loss": "Training loss",
}
BUDGET_TITLES = {
    "test_mean": "Mean error at test tasks",
    "test_disparity": "Disparity at test tasks",
    "error": "Error",
    "estimated_error": "Estimated error",
}


def render_page() -> None:
    store = session.get_store()
    stored_runs = store.list_runs()
    if not stored_runs:
        render_title("Compare")
        render_caption("There are no runs to compare yet.")
        session.render_page_link("new", "Start one")
        return
    runs = _select_runs(stored_runs)
    if not runs:
        render_caption("Choose the runs to compare, here or in the table of runs.")
        return
    comparison = api.compare_stored_runs(runs, store=store)
    if not comparison.same_problem:
        text = "Their equations, conditions, parameters or data differ, so their errors do not rank the methods."
        render_notice("warning", "These runs solve different problems.", text)
    elif not comparison.same_reference:
        text = "Their errors are not comparable, so only estimated errors rank them."
        render_notice("warning", "These runs have different references.", text)
    session.render_fragment(partial(_rerun_on_change, runs), key="changes")
    _render_ranking(comparison)
    tabs = {"Curves": _render_curves_tab, "Point budget": _render_budget_tab, "Solutions": _render_solutions_tab}
    tab_name, container = select_tab(list(tabs), key="show")
    with container, session.report_errors():
        tabs[tab_name](comparison)


def _select_runs(stored_runs: Sequence[Run]) -> list[Run]:
    """Returns the runs that the URL names, by id or as a sweep; by default, the latest ones of the latest problem."""
    runs_by_id = {run.id: run for run in stored_runs}
    query = st.query_params
    if "sweep" in query:
        ids = [run.id for run in stored_runs if run.sweep == query["sweep"]]
    elif "runs" in query:
        ids = [run_id for run_id in query["runs"].split(",") if run_id]
    else:
        ids = [run.id for run in stored_runs if run.fingerprint == stored_runs[0].fingerprint][:DEFAULT_RUN_COUNT]
        query["runs"] = ",".join(ids)
    runs = [runs_by_id[run_id] for run_id in dict.fromkeys(ids) if run_id in runs_by_id]

    def format_run(run_id: str) -> str:
        return " ".join([runs_by_id[run_id].name, run_id, *runs_by_id[run_id].variant])

    def store_selection(selected_ids: list[str]) -> None:
        query.pop("sweep", None)
        query["runs"] = ",".join(selected_ids)

    with st.container(horizontal=True, vertical_alignment="center"):
        render_title("Compare", f"{len(runs):,} of {len(stored_runs):,} runs: {_list_run_names(runs)}")
        picker = st.popover("Choose runs", icon=":material/checklist:", key="choose", on_change="rerun")
        if picker.open:
            options = {"options": list(runs_by_id), "format_func": format_run, "width": 560}
            current_ids = [run.id for run in runs]
            render_controlled_widget(
                picker.multiselect, "Runs", current_ids, store_selection, key="compared", **options
            )
    if "sweep" in query and not ids:
        render_notice("warning", "There is no sweep named", query["sweep"])
    if missing_ids := [run_id for run_id in ids if run_id not in runs_by_id]:
        render_notice("warning", "Not in the store:", ", ".join(missing_ids))
    return runs


def _list_run_names(runs: Sequence[Run]) -> str:
    return shorten(", ".join(dict.fromkeys(run.name for run in runs)), 90, placeholder=" …")


def _rerun_on_change(runs: Sequence[Run]) -> None:
    """Renders the page again when one of `runs` starts, ends or is deleted."""
    if st.session_state.get("watched_runs") is not runs:  # The page has only just read them.
        st.session_state["watched_runs"] = runs
        return
    versions = {run.id: frames.get_page_version(run) for run in session.get_store().list_runs()}
    if any(versions.get(run.id) != frames.get_page_version(run) for run in runs):
        st.rerun()


def _render_ranking(comparison: api.Comparison) -> None:
    rows = variants.make_ranking_rows(comparison)
    with st.container(key="ranking", gap="xsmall"):
        render_table(list(rows[0]), (list(row.values()) for row in rows))
        if "Rank" in rows[0]:
            render_caption(
                "Values are medians over the finished seeds. The rank is by the error or, without a common reference, "
                "by the estimated error, with unconverged variants last; for a family, at the worst test task."
            )
        elif comparison.same_problem:
            render_caption("No finished run has a comparable error or an estimated one, so none is ranked.")


def _render_curves_tab(comparison: api.Comparison) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        x = training.select_x_axis()
    named_variants = dict(zip(variants.name_variants(comparison)[:MAX_CURVE_COUNT], comparison.variants, strict=False))
    runs = [run for variant in named_variants.values() for run in variant.runs]

    def render_charts() -> None:
        curves: dict[str, dict[str, Curve]] = {metric: {} for metric in CURVE_TITLES}
        for run in runs:
            for metric, curve in session.get_store().curves(run.id, CURVE_TITLES).items():
                is_training_error = metric == "error" and frames.has_training_task_curve(run)
                curves["training_task_error" if is_training_error else metric][run.id] = curve
        panels = [_make_curve_panel(named_variants, metric, curves, x) for metric in CURVE_TITLES]
        with st.grid(2, min_column_width=420):
            for panel in filter(None, panels):
                render_panel(panel, _list_run_names(runs))
            if not any(panels):
                render_caption("The curves appear with the first step.")

    session.render_fragment(render_charts, key="compared-curves", refresh=any(run.active for run in runs))
    if len(comparison.variants) > MAX_CURVE_COUNT:
        render_caption(f"The curves are those of the first {MAX_CURVE_COUNT} variants in the table.")
    with st.card("Settings that differ", key="differences", height="content"):
        if comparison.keys:
            rows = [
                [name, *(variants.format_setting(variant.settings.get(key)) for key in comparison.keys)]
                for name, variant in zip(variants.name_variants(comparison), comparison.variants, strict=True)
            ]
            header, *columns = zip(["Setting", *comparison.keys], *rows, strict=True)
            render_table(header, columns)
        else:
            render_caption("None, apart from the seed.")


def _make_curve_panel(
    named_variants: Mapping[str, api.Variant], metric: str, curves: Mapping[str, Mapping[str, Curve]], x: Axis
) -> Panel | None:
    data = variants.make_seed_curves(named_variants, curves[metric], x)
    final_rows = [
        frames.make_final_point(run, x, value, name)
        for name, variant in named_variants.items()
        if (run := variant.median_run).status == "finished" and (value := frames.get_final_metrics(run).get(metric))
    ]
    if data is None and not final_rows:
        return None
    final_points = pd.DataFrame(final_rows, columns=["x", "y", "series"])
    data = data or variants.SeedCurves(final_points[:0], None)
    sentences = {
        "A solid line is the median seed, and its band spans the finished seeds.": data.band is not None,
        "A dashed line is an unfinished run.": "dashed" in data.lines and data.lines["dashed"].any(),
        "A marker is the median seed's final result, as in the table.": bool(final_rows),
        "These models are scored at test tasks only after training.": metric == "training_task_error",
    }
    is_family = any(run.family for variant in named_variants.values() for run in variant.runs)
    title = "Error at test tasks" if metric == "error" and is_family else CURVE_TITLES[metric]
    y = Axis(title.lower(), log=True)
    chart = make_line_chart(data.lines, x, y, order=list(named_variants), band=data.band, points=final_points)
    return Panel(f"compare-{metric}", title, chart, " ".join(text for text, applies in sentences.items() if applies))


def _render_budget_tab(comparison: api.Comparison) -> None:
    tables = {metric: variants.make_budget_frame(comparison, metric) for metric in BUDGET_TITLES}
    if len(tables["test_mean"]):
        del tables["error"]
    if all(table["x"].nunique() < 2 for table in tables.values()):
        render_caption(f"Sweep over {variants.BUDGET_KEY} to see how the error depends on the number of points.")
    context = _list_run_names([variant.runs[0] for variant in comparison.variants])
    with st.grid(2, min_column_width=420):
        for metric, table in tables.items():
            if len(table):
                x = Axis("points per task", log=True)
                y = Axis("worst task − best task" if "disparity" in metric else BUDGET_TITLES[metric].lower(), log=True)
                chart = make_line_chart(table, x, y, order=list(table["series"]), show_markers=True, band=table)
                caption = "The median and the range over the finished seeds."
                render_panel(Panel(f"budget-{metric}", BUDGET_TITLES[metric], chart, caption), context)


def _render_solutions_tab(comparison: api.Comparison) -> None:
    if not comparison.same_problem:
        render_caption("Solutions are drawn side by side only for runs of one problem.")
        return
    if len(comparison.variants) == 1:
        runs = {f"seed {run.settings.get('seed')}, {run.id}": run for run in comparison.variants[0].runs}
    else:
        names = variants.name_variants(comparison)
        runs = {name: variant.median_run for name, variant in zip(names, comparison.variants, strict=True)}
    labelled_runs = [
        (name if run.status == "finished" else f"{name} ({run.status} at step {run.steps:,})", run)
        for name, run in runs.items()
        if has_weights(run)
    ]
    if not labelled_runs:
        render_caption("None of these runs has stored weights yet.")
        return
    solution.render_side_by_side(dict(labelled_runs[:MAX_SOLUTION_COUNT]))
    if len(comparison.variants) > 1:
        render_caption(f"Each of the first {MAX_SOLUTION_COUNT} variants is shown by its median finished seed.")
