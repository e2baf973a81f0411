"""What a run reports: its progress at a terminal, and a summary at its end."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Thread

from headrace.fd.memory import Array

PATIENCE = 2.0  # Seconds before a bar appears.
_REFRESH = 0.2


@dataclass(frozen=True)
class Summary:
    time: float  # In seconds, without compiling.
    points: int  # The points of the grid, times the steps.
    operations: int  # Floating-point ones, with a function such as `sin` counted as one.

    @property
    def points_per_second(self) -> float:
        return self.points / self.time

    @property
    def gflops(self) -> float:
        return self.operations / self.time / 1e9

    @property
    def operations_per_point(self) -> float:
        return self.operations / (self.points or 1)

    def __repr__(self) -> str:
        return (
            f"{self.time:.3g} s, {self.points_per_second / 1e6:.4g} million points/s, "
            f"{self.gflops:.3g} GFLOP/s, {self.operations_per_point:.0f} operations per point"
        )


def is_watched() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def progress(name: str, steps: int, done: Array) -> Iterator[None]:
    """Shows `done[0]`, which native code counts up, if the enclosed code takes long."""
    finished = Event()

    def watch() -> None:
        if PATIENCE and finished.wait(PATIENCE):
            return
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
            task = bar.add_task(name, total=steps)
            is_last = False
            while not is_last:
                is_last = finished.wait(_REFRESH)
                bar.update(task, completed=int(done[0]), refresh=True)

    (watcher := Thread(target=watch, name="headrace", daemon=True)).start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
