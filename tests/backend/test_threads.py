import os
import subprocess
import sys

import pytest
import torch
from threadpoolctl import threadpool_info

from pinnspec.backend.threads import limit_to_one_thread, use_threads_for


def get_thread_counts():
    return {
        torch.get_num_threads(),
        *(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"),
    }


def test_only_large_operations_get_several_threads():
    original_count, observed = torch.get_num_threads(), []
    torch.set_num_threads(2)
    try:
        before = get_thread_counts()
        with limit_to_one_thread(), limit_to_one_thread():
            for operations in (1e3, 1e12, 1e3):
                with use_threads_for(operations):
                    observed.append(get_thread_counts())
        assert (observed, get_thread_counts()) == ([{1}, {2}, {1}], before)
    finally:
        torch.set_num_threads(original_count)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({}, "passive 18"), ({"OMP_WAIT_POLICY": "active", "OPENBLAS_THREAD_TIMEOUT": "26"}, "active 26")],
)
def test_wait_policy_defaults_are_set_before_any_library_loads(overrides, expected):
    names = ("OMP_WAIT_POLICY", "OPENBLAS_THREAD_TIMEOUT")
    code = f"import os, sys, pinnspec; print(*map(os.getenv, {names}), *{{'numpy', 'torch'}} & set(sys.modules))"
    environment = {name: value for name, value in os.environ.items() if name not in names} | overrides
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == expected
