"""Exceptions whose messages are addressed to users."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """A diagnostic message for one line of a file. `line` is 0 if it applies to the whole file."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        prefix = f"{self.file}:{self.line}" if self.line else self.file
        return f"{prefix}: {self.message}" if prefix else self.message


class InputError(ValueError):
    """Invalid input. The CLI prints the diagnostics in `remarks` without a traceback and exits with status 2."""

    def __init__(self, *remarks: Diagnostic | str) -> None:
        self.remarks = tuple(Diagnostic("", 0, item) if isinstance(item, str) else item for item in remarks)
        super().__init__(*self.remarks)

    def __str__(self) -> str:
        return "\n".join(map(str, self.remarks))


class TrainingError(RuntimeError):
    """Training cannot continue; the message states the cause. The CLI exits with status 1."""
