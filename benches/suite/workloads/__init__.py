"""For each benches/programs/NAME.axl, a @workload function NAME gives its inputs and its peers.

The programs are as a user would write them. Make the compiler faster, and leave them as they are.
"""

from types import ModuleType

from suite.peers import WORKLOADS
from suite.workloads import (
    algebra,
    arithmetic,
    fluids,
    learning,
    library,
    movement,
    reductions,
    spectral,
    stencils,
    tuned,
)


def names_in(*modules: ModuleType) -> list[str]:
    homes = [module.__name__ for module in modules]
    return [name for home in homes for name, make in WORKLOADS.items() if make.__module__ == home]


SETS = {
    "general": names_in(
        algebra, arithmetic, fluids, learning, movement, reductions, spectral, stencils
    ),
    "library": names_in(library),
    "tuned": names_in(tuned),
}
