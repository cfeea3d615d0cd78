import pytest
import streamlit as st

from pinnspec import api


@pytest.fixture
def reset_server(monkeypatch):
    st.cache_resource.clear()
    monkeypatch.setattr(api, "ensure_scheduler_running", lambda store: None)
