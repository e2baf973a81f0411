"""Each way to compile. As a script, it prints what the named ones give, and what they cost."""

import json
import sys

import numpy as np

import headrace as hr
from tests.files import VERSION_1
from tests.passes import counting

A = np.arange(48.0).reshape(8, 6)


def smooth(a, gain):
    return gain * (a[:-2] + a[2:]), (a @ a.T).sum()


def function():
    return hr.jit(smooth)(A, 0.5)


def graph():
    sdfg = hr.jit(smooth).to_sdfg(A, 0.5)
    return sdfg(A, 0.5), sdfg(A, np.float32(2)), sdfg.source()


def transformed():
    from headrace.transforms import MapTiling, MapToForLoop

    sdfg = hr.jit(smooth).to_sdfg(A, 0.5).optimize().replace("a", "b")
    sdfg.apply(MapTiling((4,)))
    count = sdfg.apply_repeatedly(MapToForLoop)
    replayed = hr.jit(smooth).to_sdfg(A, 0.5).replay(sdfg.history)
    return sdfg(A, 0.5), count, sdfg.history, str(sdfg), str(replayed)


def loaded():
    sdfg = hr.SDFG.from_file(VERSION_1 / "algebra.sdfg")
    return sdfg(np.asfortranarray(np.diag([4.0, 5, 6])))


def built():
    b = hr.Builder("squares")
    b.add_array("A", ["N", "M"], hr.float64)
    b.add_array("most", ["N"], hr.float64)
    most = hr.Memlet("most[i]", wcr="lambda x, y: x if abs(x) > abs(y) else y")
    ranges = {"i": "0:N", "j": "0:M"}
    b.add_state("main").add_mapped_tasklet("t", ranges, {"a": "A[i, j]"}, "s = -a", {"s": most})
    b.build().optimize()(A, result := np.zeros(8))
    return result


def nested():
    inner = hr.jit(smooth).to_sdfg(A, 0.5).optimize()
    return hr.program(lambda a: inner(a, 3.0)[0] + 1)(A)


def on_a_device():
    return hr.jit(smooth, target="cuda-sim").to_sdfg(A, 0.5).optimize()(A, 0.5)


def operator(**options):
    """Its runs take each kind of arithmetic, and one overrides a bound."""
    from headrace import fd

    grid = fd.Grid((12, 10))
    u, gain = fd.TimeFunction("u", grid, space_order=2), fd.Constant("gain", 1e-3)
    source = fd.SparseTimeFunction("source", grid, nt=40, coordinates=[(0.4, 0.5)])
    u.data[0], source.data[:] = 1, 0.5
    step = fd.Eq(u.forward, u + gain * u.laplace, subdomain=grid.interior)
    made = fd.Operator([step, *source.inject(u.forward, source)], **options)
    runs = [made.apply(), made.apply(time_M=2, x_M=7)]
    results = u.data.copy()
    u.data[:] = 1e37
    runs.append(made.apply(time_M=1))
    return results, u.data, [(x.points, x.operations) for x in runs]


def tuned_operator():
    from headrace import fd

    u = fd.TimeFunction("u", fd.Grid(12), space_order=2)
    fd.Operator(fd.Eq(u.forward, u + 1), tune=True).apply(time_M=3)
    return u.data


if __name__ == "__main__":
    found = {}
    for name in sys.argv[1:]:
        with counting() as counts:
            result = globals()[name]()
        found[name] = {"result": repr(result), "counts": counts, "modules": [*sys.modules]}
    print(json.dumps(found))
