import gc

import pytest

from pinnspec.garbage_collection import pause_collection


def test_collector_is_enabled_again_after_a_failed_import():
    with pytest.raises(ImportError), pause_collection():
        with pause_collection():
            pass
        assert not gc.isenabled()
        import pinnspec.missing_module  # noqa: F401
    assert gc.isenabled()
