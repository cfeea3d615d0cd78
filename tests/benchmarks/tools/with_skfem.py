"""scikit-fem on `smooth_poisson`, with Lagrange triangles of degree 2 to 4 on uniform meshes and a direct solver."""

from timeit import repeat

import numpy as np
import skfem
from skfem.models.poisson import laplace
from tests.benchmarks.support import read_clock
from tests.benchmarks.tools.stopwatch import LEVELS, Stopwatch, find_crossing_seconds

ELEMENTS = (skfem.ElementTriP4, skfem.ElementTriP3, skfem.ElementTriP2)
CELL_COUNTS = (2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 64)
"""Along each axis."""
PROBE_BATCH_SIZE = 500
"""The memory of scikit-fem's point location grows with the product of the point and element counts."""


@skfem.LinearForm
def integrate_source(v, w):
    x, y = np.pi * w.x
    return v * np.exp(w.x[0]) * np.sin(2 * y) * ((5 * np.pi**2 - 1) * np.sin(x) - 2 * np.pi * np.cos(x))


def solve_poisson(element, cell_count):
    """Meshes, assembles and solves. Returns the basis and the solution's coefficients."""
    nodes = np.linspace(0, 1, cell_count + 1)
    basis = skfem.Basis(skfem.MeshTri.init_tensor(nodes, nodes), element())
    system = skfem.condense(laplace.assemble(basis), integrate_source.assemble(basis), D=basis.get_dofs())
    return basis, skfem.solve(*system)


def measure_settings(stopwatch, element, cell_count):
    """Returns the minimum seconds of three solves, and the error."""
    seconds = min(repeat(lambda: solve_poisson(element, cell_count), timer=read_clock, repeat=3, number=1))
    basis, coefficients = solve_poisson(element, cell_count)
    batches = np.array_split(stopwatch.points[0], len(stopwatch.points[0]) // PROBE_BATCH_SIZE)
    return seconds, stopwatch.compute_error(np.concatenate([basis.probes(rows.T) @ coefficients for rows in batches]))


def main():
    stopwatch = Stopwatch.from_arguments()
    stopwatch.start_training()
    settings = []
    for element in ELEMENTS:
        for cell_count in CELL_COUNTS:
            seconds, error = measure_settings(stopwatch, element, cell_count)
            stopwatch.curve.append((seconds, error))
            settings.append(f"P{element.maxdeg}, {cell_count} x {cell_count} cells")
            if seconds >= min(find_crossing_seconds(stopwatch.curve, min(LEVELS)), stopwatch.max_seconds):
                break
    stopwatch.save_result(settings=settings)


if __name__ == "__main__":
    main()
