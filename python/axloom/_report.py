"""What a call will cost, and what it did."""

from dataclasses import dataclass
from typing import Any

from . import _native


@dataclass(frozen=True)
class Collective:
    """One exchange between devices."""

    kind: str
    """Its pattern, such as `all_to_all`, `all_reduce` or `halo`."""
    mesh_axes: list[str]
    bytes_received: int
    """Over all its runs in a call, on the device that gets most from it."""
    predicted_seconds: float
    source: str
    """The place in the program that caused it, as `FILE:LINE`."""
    reason: str


@dataclass(frozen=True)
class Stats:
    """The data that one call moves and stores, on the device that has most."""

    bytes_received: int
    peak_bytes: int
    total_bytes: int
    """`peak_bytes`, with staged messages and the work areas of steps and libraries."""
    collectives: list[Collective]


def stats_of(row: Any) -> Stats:
    received, peak, total, collectives = row
    return Stats(received, peak, total, [Collective(*fields) for fields in collectives])


class Report:
    """The plan of a call. It prints as `axloom explain` does, and a notebook shows its picture."""

    def __init__(self, native: _native.Report) -> None:
        self._native = native

    @property
    def mesh(self) -> dict[str, int]:
        """The axes of its mesh, as `Mesh` takes them."""
        return dict(self._native.mesh())

    @property
    def stats(self) -> Stats:
        """What a call is predicted to measure."""
        return stats_of(self._native.stats())

    @property
    def predicted_seconds(self) -> float:
        """The planner's estimate for one call."""
        return self._native.predicted_seconds()

    def to_svg(self) -> str:
        """The picture of the plan, with each step's blocks coloured by device."""
        return self._native.svg()

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __repr__(self) -> str:
        return self._native.text()
