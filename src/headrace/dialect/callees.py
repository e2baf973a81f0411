"""The objects whose call in compiled code is one node. The front end knows them by these bases."""


class GraphHandle:
    """Holds a graph as `_graph`, its `_digest`, and as `_held` the objects that it refers to."""

    @property
    def name(self) -> str:
        raise NotImplementedError


class Implemented:
    """Wraps a function, and holds others that do the same as `_implementations`."""

    __name__: str
