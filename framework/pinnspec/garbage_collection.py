"""Keeps the cyclic garbage collector from scanning the objects of large libraries while they are imported."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def pause_collection() -> Iterator[None]:
    """Disables the collector around imports, and then moves the objects that they created to the oldest generation."""
    if not gc.isenabled():
        yield
        return
    module_count = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        # `unfreeze` would also undo a caller's own `freeze`.
        if len(sys.modules) > module_count and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
        gc.enable()
