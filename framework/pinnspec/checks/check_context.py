"""State shared by the checks: a probe of the problem, and the spec in which diagnostics are located."""

from typing import NamedTuple

from pinnspec.analysis.probe import BOUNDARY, ProblemProbe, SamplePoints, SymbolValues
from pinnspec.errors import Diagnostic
from pinnspec.problem.problem import SpecProblem
from pinnspec.spec.yaml_tree import KeyPath

__all__ = ["BOUNDARY", "CheckContext", "CheckResult", "SamplePoints", "SymbolValues"]


class CheckResult(NamedTuple):
    """A diagnostic with its severity."""

    diagnostic: Diagnostic
    is_error: bool


class CheckContext(ProblemProbe):
    """A probe that also creates diagnostics."""

    def __init__(self, problem: SpecProblem) -> None:
        super().__init__(problem)
        self.document = problem.document

    def make_error(self, loc: KeyPath, message: str) -> CheckResult:
        return CheckResult(self.document.make_diagnostic(loc, message), is_error=True)

    def make_warning(self, loc: KeyPath, message: str) -> CheckResult:
        return CheckResult(self.document.make_diagnostic(loc, message), is_error=False)
