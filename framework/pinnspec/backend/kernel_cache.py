"""The directory from which torch's compiler loads the libraries that it has built."""

import os
from pathlib import Path

from platformdirs import user_cache_path

_VARIABLE = "TORCHINDUCTOR_CACHE_DIR"


def set_private_kernel_cache() -> None:
    """Makes torch compile into the user's cache directory, unless the user has chosen a directory.

    torch's default is in the shared temporary directory, where another user can plant a library. torch also writes
    that default to the environment when its compiler is imported, so a set variable need not be the user's choice.
    """
    private_directory = user_cache_path("pinnspec") / "kernels"
    previous = os.environ.get(_VARIABLE)
    os.environ.setdefault(_VARIABLE, str(private_directory))
    from torch._inductor.runtime.cache_dir_utils import default_cache_dir

    if previous is None or Path(previous).resolve() == Path(default_cache_dir()).resolve():
        private_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.environ[_VARIABLE] = str(private_directory)
