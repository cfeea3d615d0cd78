"""Reference solutions, which measure a run's error and never influence training."""

from pinnspec.geometry.region import Geometry
from pinnspec.references.base import Reference
from pinnspec.references.cole_hopf import ColeHopf
from pinnspec.references.evolution import Evolution
from pinnspec.references.exact import Exact
from pinnspec.references.spectral import Spectral
from pinnspec.references.tabulated import Tabulated
from pinnspec.spec.document import Document
from pinnspec.symbolic.system import System

__all__ = ["Exact", "Reference", "build_reference"]

SOLVERS = {"cole-hopf": ColeHopf, "spectral": Spectral}


def build_reference(document: Document, system: System, geometry: Geometry) -> Reference | None:
    """Build the spec's reference, if any. A solver validates the problem here, and runs on first use."""
    options = document.spec.problem.reference
    if options is None:
        return None
    if options.exact is not None:
        return Exact(document, options.exact, system, geometry)
    if options.file is not None:
        return Tabulated(document.files[options.file], options, system, geometry)
    return SOLVERS[str(options.solver)](Evolution(document, str(options.solver), system, geometry))
