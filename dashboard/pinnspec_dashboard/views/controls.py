"""Controls for the methods, the limits and the seeds. They show what the text says, and write changes into it.

The methods' controls are generated from their options classes, so a new method needs no change here.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import streamlit as st

from pinnspec import InputError, api
from pinnspec.drafts import METHOD_KINDS, Draft, Option, find_swept_key, list_options, parse_value
from pinnspec_dashboard.views.editor import get_editor_state
from pinnspec_dashboard.widgets import render_caption, render_controlled_widget, render_notice

METHOD_LABELS = {
    "model": "Model",
    "tasks": "Task sampler",
    "points": "Point sampler",
    "training.optimizer": "Optimizer",
}
LIMIT_LABELS = {
    "points.count": "Points per task",
    "training.max_seconds": "Time limit (s)",
    "training.steps": "Step limit",
}

Edit = Callable[[Draft, Any], Draft]
"""Applies a control's new value to a draft."""


class SpecControls:
    """The controls for a valid spec. The directory `root` is needed to validate each change."""

    def __init__(self, spec: api.Spec, root: Path, *, disabled: bool) -> None:
        self._spec = spec
        self._root = root
        self._disabled = disabled

    def render_all(self) -> None:
        spec = self._spec
        methods = {"model": spec.model, "tasks": spec.tasks, "points": spec.points}
        if not spec.problem.parameters and spec.tasks.kind == "auto":
            del methods["tasks"]
        if not isinstance(spec.training.optimizer, list):
            methods["training.optimizer"] = spec.training.optimizer
        with st.grid(len(methods) + 1, min_column_width=120):
            self._render_value(st.text_input, "Name", "name", spec.name, lambda text: text.strip() or None)
            for key, method in methods.items():
                edit = partial(self._change_kind, key, method.kind)
                options = list(METHOD_KINDS[key])
                self._render_control(
                    st.selectbox, METHOD_LABELS[key], f"{key}.kind", method.kind, edit, options=options
                )
        sections = methods | {"training": spec.training}
        with st.grid(4, min_column_width=130):
            for key, label in LIMIT_LABELS.items():
                section_key, name = key.split(".")
                option = next(option for option in list_options(type(sections[section_key])) if option.name == name)
                self._render_option(section_key, sections[section_key], option, label)
            self._render_seeds()
        with st.container():
            if notice := st.session_state.pop("control_notice", None):
                render_notice(*notice)
        if (expander := st.expander("Options", type="compact", key="options", on_change="rerun")).open:
            with expander:
                for key, section in sections.items():
                    self._render_options(key, section)
        with st.expander("Sweep", type="compact"):
            self._render_sweep(list(methods))

    def _render_options(self, section_key: str, section: Any) -> None:
        shown_elsewhere = {*LIMIT_LABELS, *METHOD_LABELS}
        options = [item for item in list_options(type(section)) if f"{section_key}.{item.name}" not in shown_elsewhere]
        if options:
            render_caption(f"{section_key}: {(type(section).__doc__ or '').splitlines()[0]}")
            with st.grid(4, min_column_width=130):
                for option in options:
                    self._render_option(section_key, section, option, option.name.replace("_", " "))

    def _render_option(self, section_key: str, section: Any, option: Option, label: str) -> None:
        key = f"{section_key}.{option.name}"
        value = getattr(section, option.name) if option.name in section.model_fields_set else None
        placeholder = "auto" if option.default is None else _format_value(option.default)
        common: dict[str, Any] = {"help": option.description, "placeholder": placeholder}
        if option.kind == "choice":
            common |= {"options": option.choices, "index": None, "format_func": _format_value}
            self._render_value(st.selectbox, label, key, value, **common)
        else:
            self._render_value(st.text_input, label, key, _format_value(value), parse_value, **common)

    def _render_seeds(self) -> None:
        seeds = self._spec.sweep.get("seed", [self._spec.seed])
        edit = partial(self._change_seed_count, seeds)
        help_text = "The number of seeds to run. The seeds in the text are kept, and new ones count up from them."
        options = {"min_value": 1, "max_value": max(len(seeds), 1000), "help": help_text}
        self._render_control(st.number_input, "Seeds", "sweep.seed", len(seeds), edit, **options)

    def _render_sweep(self, section_keys: list[str]) -> None:
        render_caption("Every combination is a run. Any other key can be listed under sweep: in the text.")
        sweep = self._spec.sweep
        with st.grid(2, min_column_width=200):
            for section_key in section_keys:
                key = section_key if section_key in sweep else f"{section_key}.kind"
                kinds = list(METHOD_KINDS[section_key])
                values = sweep.get(key, [])
                if all(value in kinds for value in values):
                    label = f"{METHOD_LABELS[section_key]}s"
                    self._render_value(st.multiselect, label, f"sweep.{key}", values, _empty_to_none, options=kinds)
            counts = ", ".join(map(str, sweep.get("points.count", [])))
            self._render_value(
                st.text_input, "Point budgets", "sweep.points.count", counts, _parse_list, placeholder="100, 300, 1000"
            )

    def _render_value(
        self,
        widget: Callable[..., Any],
        label: str,
        key: str,
        current: Any,
        convert: Callable[[Any], Any] = lambda value: value,
        **options: Any,
    ) -> None:
        """Renders a control for one key. `convert` maps its value to that of the key; None removes the key."""

        def edit_value(draft: Draft, value: Any) -> Draft:
            return draft.with_value(key, convert(value))

        self._render_control(widget, label, key, current, edit_value, **options)

    def _render_control(
        self, widget: Callable[..., Any], label: str, key: str, current: Any, edit: Edit, **options: Any
    ) -> None:
        if swept_key := find_swept_key(self._spec, key):
            values = self._spec.sweep[swept_key]
            is_listed = key in (swept_key, f"{swept_key}.kind") and not any(isinstance(item, dict) for item in values)
            text = ", ".join(map(_format_value, values)) if is_listed else "Set by the sweep"
            st.text_input(label, text, disabled=True, help="The sweep sets this value.", key=f"swept-{key}-{text}")
        else:
            apply_edit = partial(self._apply_edit, edit)
            render_controlled_widget(
                widget, label, current, apply_edit, key=f"set-{key}", disabled=self._disabled, **options
            )

    def _apply_edit(self, edit: Edit, value: Any) -> None:
        """Writes a control's value into the text, unless the spec would become invalid."""
        state = get_editor_state()
        try:
            state.draft.load_document(self._root)
            draft = edit(state.draft, value)
            draft.load_document(self._root)
        except InputError as error:
            message = " ".join(diagnostic.message for diagnostic in error.remarks)
            st.session_state["control_notice"] = "error", "Not changed.", message
        else:
            state.change_draft(draft)

    def _change_kind(self, section_key: str, old_kind: str, draft: Draft, kind: str) -> Draft:
        """Options that the new method does not accept are removed, and restored when the old method is chosen again."""
        state = get_editor_state()
        options = (
            draft.get_section(section_key) | {"kind": kind} | dict(state.removed_options.get((section_key, kind), {}))
        )
        removed = {}
        for name, value in list(options.items()):
            try:
                METHOD_KINDS[section_key][kind].model_validate({name: value})
            except ValueError:
                removed[name] = options.pop(name)
        state.removed_options = {**state.removed_options, (section_key, kind): {}, (section_key, old_kind): removed}
        if removed:
            names = ", ".join(f"`{name}: {_format_value(value)}`" for name, value in removed.items())
            message = f"`{kind}` does not accept {names}. Choosing `{old_kind}` again restores it."
            st.session_state["control_notice"] = "info", "", message
        return draft.with_section(section_key, options)

    def _change_seed_count(self, seeds: list[Any], draft: Draft, count: int) -> Draft:
        """Seeds that a lower count removes are restored by a higher one."""
        state = get_editor_state()
        removed = state.removed_options.get(("sweep", "seed"), {}).get("seed", [])
        known_seeds = [*seeds, *(seed for seed in removed if seed not in seeds)]
        next_seed = max((seed for seed in known_seeds if isinstance(seed, int)), default=-1) + 1
        new_seeds = [*known_seeds, *range(next_seed, next_seed + count)][:count]
        state.removed_options = {**state.removed_options, ("sweep", "seed"): {"seed": known_seeds[count:]}}
        return draft.with_value("sweep.seed", None if new_seeds == [self._spec.seed] else new_seeds)


def _empty_to_none(values: list[Any]) -> list[Any] | None:
    return values or None


def _parse_list(text: str) -> list[Any] | None:
    return _empty_to_none(parse_value(f"[{text}]"))


def _format_value(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
