"""The `pinnspec` command. Commands import what they need when they run, so that `--help` answers at once."""

import gc
import logging

import typer

from pinnspec.cli import run_commands, solution_commands, spec_commands, study_commands, training_commands
from pinnspec.cli.terminal import WarningHandler, configure_standard_output, handle_user_errors

app = typer.Typer(
    help="Solve PDEs, and families of them, from a short YAML file. Try: pinnspec run burgers",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _panel, _commands in {
    "Solve": (training_commands.run, spec_commands.check, training_commands.sweep, run_commands.dashboard),
    "Use a solution": (solution_commands.predict, solution_commands.export, study_commands.outputs),
    "Use a family": (study_commands.calibrate, study_commands.optimize, study_commands.propagate),
    "Stored runs": (
        run_commands.list_,
        run_commands.show,
        run_commands.compare,
        training_commands.stop,
        training_commands.resume,
        run_commands.delete,
    ),
    "More": (spec_commands.examples, spec_commands.schema, training_commands.workers),
}.items():
    for _command in _commands:
        app.command(_command.__name__.rstrip("_"), rich_help_panel=_panel)(handle_user_errors(_command))


def main() -> None:
    gc.set_threshold(5000, 10, 100)  # Importing torch and SymPy would otherwise set off many full collections.
    configure_standard_output()
    logger = logging.getLogger("pinnspec")
    logger.addHandler(WarningHandler())
    logger.propagate = False
    try:
        app(prog_name="pinnspec")
    finally:
        gc.freeze()  # Collecting torch's and SymPy's objects at exit would only keep the user waiting.
