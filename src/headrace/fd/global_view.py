"""What `.data` gives under MPI: an array with global indices, of which each rank has a part.

Slicing it, assigning to it and arithmetic in place touch only this rank's part. Whatever needs its
values gathers them, and so all ranks must do it.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from headrace.fd.decomposition import Decomposition
from headrace.runtime.foreign import distributed_array

Array = np.ndarray[Any, Any]
Selection = tuple[int | range, ...]  # For each axis of the field.

# NumPy's functions that write to their first argument, and those that need none of its values.
_WRITERS = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
_BLIND = {np.empty_like, np.full_like, np.ones_like, np.zeros_like, np.ndim, np.shape, np.size}


class GlobalView(NDArrayOperatorsMixin):
    """`whole` has the global shape, `halo` included, but only this rank's part of it is touched."""

    def __init__(
        self, whole: Array, parts: Decomposition, halo: Any, selection: Selection | None = None
    ) -> None:
        self._whole, self._parts, self._halo = whole, parts, halo
        self._selection = tuple(map(range, whole.shape)) if selection is None else selection
        self.shape = tuple(len(x) for x in self._selection if isinstance(x, range))
        self.dtype, self.ndim, self.size = whole.dtype, len(self.shape), math.prod(self.shape)
        self.itemsize, self.nbytes = whole.itemsize, self.size * whole.itemsize
        self._team = parts.team

    def _positions(self, rank: int) -> Any:
        """The index of a rank's part within this view. None if it has no part."""
        found = []
        box = self._parts.box(rank, self._whole.shape, self._halo)
        for chosen, own in zip(self._selection, box, strict=True):
            if isinstance(chosen, int):
                if chosen not in own:
                    return None
                continue
            ends = (own.start, own.stop) if chosen.step > 0 else (own.stop - 1, own.start - 1)
            found.append(slice(*(len(range(chosen.start, x, chosen.step)) for x in ends)))
        return *found, ...

    def _array(self) -> Array:
        return self._whole[
            *(_slice(x) if isinstance(x, range) else x for x in self._selection), ...
        ]

    def local(self) -> Array:
        """A view of this rank's part, which may be empty."""
        own = self._positions(self._team.rank)
        return np.empty((0,) * max(self.ndim, 1), self.dtype) if own is None else self._array()[own]

    def is_cut_like(self, other: Any) -> bool:
        if not isinstance(other, GlobalView) or other._team is not self._team:
            return False
        ranks = range(self._team.size)
        return self.shape == other.shape and all(
            self._positions(k) == other._positions(k) for k in ranks
        )

    def _own_part_of(self, value: Any) -> Any:
        """Of something that broadcasts to this shape."""
        if self.is_cut_like(value):
            return value.local()
        if isinstance(value, int | float | complex):  # It must stay weak.
            return value
        given = np.asarray(value)
        while given.ndim > self.ndim and len(given) == 1:
            given = given[0]
        given, own = np.broadcast_to(given, self.shape), self._positions(self._team.rank)
        return np.empty(self.local().shape, given.dtype) if own is None else given[own]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("under MPI, a field's data can be had as an array only by a copy")
        found = self._gathered(np.empty(self.shape, self.dtype))
        found = found if dtype is None else found.astype(dtype, copy=False)
        found.flags.writeable = bool(copy)  # A write to what passes for a view would be lost.
        return found

    def _gathered(self, found: Array) -> Array:
        team = self._team
        with team.together(lambda: f"a gather of {self.dtype}{list(self.shape)} from a field"):
            team.agree("gather", self._selection, self.dtype, self._parts.cuts)
            for rank in range(team.size):
                if (own := self._positions(rank)) is not None:
                    dense = np.array(
                        (self._array() if rank == team.rank else found)[own], order="C"
                    )
                    team.broadcast(dense, rank)
                    found[own] = dense
        return found

    def _call_on_parts(self, team: Any, call: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """A compiled function gets views of the fields themselves, filled in on every rank."""

        def plain(x: Any) -> Any:
            return x._gathered(x._array()) if isinstance(x, GlobalView) else x

        args, kwargs = [*map(plain, args)], {key: plain(x) for key, x in kwargs.items()}
        if (spread := distributed_array(args, kwargs)) is not None:
            return spread._call_on_parts(team, call, args, kwargs)
        return call(*args, **kwargs)

    def _sliced(self, key: Any) -> "GlobalView | None":
        """None unless `key` holds only integers, slices and an ellipsis."""
        keys = key if isinstance(key, tuple) else (key,)
        is_basic = all(isinstance(x, slice | int | np.integer) or x is ... for x in keys)
        if not is_basic or any(isinstance(x, bool) for x in keys):
            return None
        np.broadcast_to(0, self.shape)[key]  # For NumPy's errors.
        at = next((k for k, x in enumerate(keys) if x is ...), len(keys))
        named = [x for x in keys if x is not ...]
        each = iter((*named[:at], *[slice(None)] * (self.ndim - len(named)), *named[at:]))
        selection = tuple(x[next(each)] if isinstance(x, range) else x for x in self._selection)
        return GlobalView(self._whole, self._parts, self._halo, selection)

    def __getitem__(self, key: Any) -> Any:
        view = self._sliced(key)
        if view is None:
            return np.asarray(self)[key]
        return view if view.ndim else np.asarray(view)[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        if (view := self._sliced(key)) is None:
            _on_copies(np.ndarray.__setitem__, [self], self, key, value)
        else:
            view.local()[...] = view._own_part_of(value)

    def fill(self, value: Any) -> None:
        self.local().fill(value)

    def max(self, *args: Any, **options: Any) -> Any:
        return self._extreme(np.max, *args, **options)

    def min(self, *args: Any, **options: Any) -> Any:
        return self._extreme(np.min, *args, **options)

    def _extreme(self, reduce: Callable[..., Any], *args: Any, **options: Any) -> Any:
        if any(x is not None for x in (*args, *options.values())):
            return _on_copies(reduce, [options.get("out")], self, *args, **options)
        found = self.over_ranks([reduce(own)] if (own := self.local()).size else [])
        return reduce([x for each in found for x in each])

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        outputs = options.get("out", ())
        written = inputs[:1] if method == "at" else outputs
        is_plain = (
            method == "__call__" and len(options) == len(outputs) == 1 and not ufunc.signature
        )
        if is_plain and isinstance(target := outputs[0], GlobalView):
            ufunc(*map(target._own_part_of, inputs), out=target.local())
            return target
        return _on_copies(getattr(ufunc, method), written, *inputs, **options)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        plain = getattr(function, "__wrapped__", function)  # Which does not come back here.
        if function in _BLIND and args and args[0] is self:
            return plain(np.broadcast_to(self.dtype.type(0), self.shape), *args[1:], **options)
        if function is np.copyto and len(args) == 2 and args[0] is self and not options:
            return plain(self.local(), self._own_part_of(args[1]))
        written = [*args[: function in _WRITERS], options.get("out")]
        if any(isinstance(x, GlobalView) for x in written):
            return _on_copies(plain, written, *args, **options)
        return plain(*args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if name in ("partition", "put", "sort"):
            return functools.partial(_on_copies, getattr(np.ndarray, name), [self], self)
        return getattr(np.asarray(self), name)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a plain array."""
        return np.asarray, (np.array(self),)

    def __contains__(self, value: Any) -> bool:
        return value in np.asarray(self)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[k] for k in range(len(self))) if self.ndim > 1 else iter(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} on {self._team.size} ranks>"

    def over_ranks(self, value: Any) -> Sequence[Any]:
        """Every rank's `value`."""
        team = self._team
        with team.together(lambda: f"a reduction of {self.dtype}{list(self.shape)} from a field"):
            team.agree("reduce", self._selection, self.dtype, self._parts.cuts)
            found: Sequence[Any] = team.comm.allgather(value)
        return found


def _on_copies(call: Any, written: Sequence[Any], /, *args: Any, **options: Any) -> Any:
    """Calls with gathered copies of the views, and assigns those of the `written` ones back."""
    copies: dict[int, Array] = {}

    def plain(x: Any) -> Any:
        if isinstance(x, GlobalView) and id(x) not in copies:
            copies[id(x)] = np.array(x)
        return tuple(map(plain, x)) if type(x) is tuple else copies.get(id(x), x)

    result = call(*plain(args), **{key: plain(x) for key, x in options.items()})
    for view in (x for x in written if isinstance(x, GlobalView)):
        view[...] = copies[id(view)]
        result = view if result is copies[id(view)] else result
    return result


def _slice(points: range) -> slice:
    return (
        slice(points.start, None if points.stop < 0 else points.stop, points.step)
        if points
        else slice(0)
    )
