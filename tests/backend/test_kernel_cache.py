import os

import pytest

from pinnspec.backend import kernel_cache

VARIABLE = "TORCHINDUCTOR_CACHE_DIR"


@pytest.fixture
def private_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setenv(VARIABLE, str(tmp_path / "chosen"))
    return tmp_path / "pinnspec" / "kernels"


@pytest.mark.parametrize("was_set_by_torch", [False, True])
def test_kernels_are_never_cached_in_the_shared_temporary_directory(was_set_by_torch, private_directory, monkeypatch):
    from torch._inductor.runtime.cache_dir_utils import cache_dir, default_cache_dir

    monkeypatch.delenv(VARIABLE)
    if was_set_by_torch:
        monkeypatch.setenv(VARIABLE, default_cache_dir())
    kernel_cache.set_private_kernel_cache()
    assert cache_dir() == str(private_directory)


def test_a_directory_that_the_user_chose_is_kept(private_directory, tmp_path):
    kernel_cache.set_private_kernel_cache()
    assert os.environ[VARIABLE] == str(tmp_path / "chosen")
