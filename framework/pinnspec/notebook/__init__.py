"""Display in Jupyter: runs and comparisons as tables, problems as typeset equations, and training as a progress bar."""

from pinnspec.notebook.display import RunList, get_kernel_shell, register_formatters
from pinnspec.notebook.progress import show_sweep_progress, show_training_progress

__all__ = ["RunList", "get_kernel_shell", "register_formatters", "show_sweep_progress", "show_training_progress"]
