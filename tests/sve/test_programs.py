"""Programs for SVE, run under QEMU. No size is a multiple of a vector's length."""

import platform
import re

import numpy as np
import pytest

import headrace as hr
from benchmarks import suite
from headrace.targets.sve.target import is_native
from tests.support import sample
from tests.sve.emulator import LENGTHS, Emulated, agree, needs_emulator

N = hr.symbol("N")
SIZE = 203


def reasons(emulated):
    return [x.refusal for x in emulated.notes if x.transformation == "Predication" and x.refusal]


def uses(emulated, *patterns):
    """A C compiler's own vector loops would start with `whilelo`."""
    assert reasons(emulated) == []
    listing = emulated.instructions()
    assert [x for x in ("whilelt", *patterns) if not re.search(x, listing)] == []


@needs_emulator
def test_math_functions_run_in_vectors_and_take_huge_angles():
    def wave(a, b):
        return np.sin(a) * np.exp(b), np.cos(b.astype(np.float32) * 1e5)

    angles = sample(SIZE)
    angles[::50] *= 1e30
    uses(agree(wave, angles, sample(SIZE)), r"fm(la|ad)\tz")


@needs_emulator
@pytest.mark.parametrize("name", suite.select(["stencil", "elementwise"]))
def test_kernel(name):
    module = suite.load(name)
    emulated = agree(module.kernel, *module.arguments("small"))
    loop = r"whilelt(?s:.*)ld1[wd]\t{z(?s:.*)f(add|sub|mul)\tz(?s:.*)st1[wd]\t{z"
    assert re.search(loop, emulated.instructions())
    assert all("all lanes would write one element" in x for x in reasons(emulated))  # A boundary.


@needs_emulator
def test_reductions_stay_in_vectors_and_threads_divide_them():
    def totals(x, k):
        return (x * x).sum(), x.min(), x.max(), k.sum(), k.max(), (k | 1).prod(), (x > 4).any()

    x, k = sample(70_001), sample(70_001, dtype=np.int16)
    emulated = agree(totals, x, k)
    uses(emulated, "faddv", "fminv", "fmaxv", "smaxv")
    assert "hr_run_parts" in emulated.source and "svadd_m(" in emulated.source
    x[69_999] = np.nan
    assert np.isnan(emulated(256, x, k)[1:3]).all()


@needs_emulator
def test_gathers_scatters_and_strides():
    def moved(a, at, out, small):
        out[::-3] = a[at] + small[::2]
        return small[::2] + small[1::2], np.searchsorted(np.arange(-99, 99, 7), at)

    at = np.random.default_rng(0).integers(-50, 50, SIZE).astype(np.int32)
    args = sample(50, dtype=np.float32), at, np.zeros(3 * SIZE), sample(2 * SIZE, dtype=np.int8)
    emulated = agree(moved, *args)
    uses(emulated, r"ld1w\t.*\[x\d+, z\d+", r"ld1sb\t.*\[x\d+, z\d+", r"st1d\t.*\[x\d+, z\d+")
    assert "hr_blend" not in emulated.source  # No call for each lane.


@needs_emulator
def test_a_sparse_row_is_loaded_whole_unless_it_counts_from_the_end():
    def product(starts, columns, weights, x):
        y = np.zeros(len(starts) - 1)
        for i in range(len(y)):
            total = 0.0
            for j in range(starts[i], starts[i + 1]):
                total += weights[j] * x[columns[j]]
            y[i] = total
        return y

    starts, columns = np.array([-30, -11, 8, 8, 9, SIZE]), np.arange(SIZE) * 7 % 50
    emulated = agree(product, starts, columns, sample(SIZE), sample(50))
    assert re.search(r"svld1\(\w+, &weights\[", emulated.source)


@needs_emulator
def test_updates_in_a_row_share_one_store():
    def mixed(out, a, weights):
        for i in range(len(out)):
            out[i] += weights[0] * a[i]
            out[i] *= weights[1] + out[i]
            out[i] -= a[i] > out[i]

    emulated = agree(mixed, sample(SIZE), sample(SIZE, seed=1), sample(2), lengths=[256])
    assert len(re.findall(r"&out\[", emulated.source)) == 2
    assert "svdup_f64(weights[" not in emulated.source


@needs_emulator
def test_the_last_of_equal_indices_wins():
    def scattered(out, at, values):
        out[at] = values * 2

    at = np.random.default_rng(0).integers(0, 3, SIZE)
    uses(agree(scattered, np.zeros(3), at, sample(SIZE)), r"st1d\t.*\[x\d+, z\d+")


@needs_emulator
def test_the_earliest_failure_wins_over_an_earlier_check():
    @hr.program(target="sve")
    def twice(a: hr.float64[10], i: hr.int64[N], j: hr.int64[N], out: hr.float64[N]):
        for k in hr.map[0:N]:
            out[k] = a[i[k]] + a[j[k]]

    args = a, i, j, _ = sample(10), np.zeros(SIZE, int), np.zeros(SIZE, int), np.zeros(SIZE)
    emulated = Emulated(twice, *args)
    uses(emulated)
    i[65], j[64], j[66] = 10**12, -11, 12
    for bits in LENGTHS:
        with pytest.raises(IndexError, match=f"index -11 is out of bounds .* size {len(a)}"):
            emulated(bits, *args)


@needs_emulator
def test_branches_and_loops_become_predicates():
    def wander(start, table, limit):
        steps, ends = np.zeros(len(start), np.int32), np.zeros(len(start))
        for i in range(len(start)):
            n, count, weight = start[i], 0, 0.0
            while n != 1 and count < limit:
                count += 1
                if n % 2 == 0:
                    n //= 2
                    continue
                n = 3 * n + 1
                weight += table[n] if n < len(table) else -1.0
            for k in range(start[i] % 5):
                weight *= 0.5 + k
            steps[i], ends[i] = count, weight
        return steps, ends

    uses(agree(wander, np.arange(1, SIZE + 1), sample(40), 50))


@needs_emulator
def test_an_element_that_no_lane_reaches_is_not_touched():
    @hr.program(target="sve")
    def guarded(a: hr.float64[N], out: hr.float64[N], far: hr.int64):
        for i in hr.map[0:N]:
            if a[i] > 0 and far < N and far >= 0:
                out[far] += a[i]

    def reference(a, out, far):
        out[far : far + 1] += a[a > 0].sum()

    emulated = agree(guarded, sample(SIZE), np.zeros(SIZE), 7, reference=reference)
    uses(emulated, "faddv")
    emulated(256, sample(SIZE), out := np.zeros(SIZE), SIZE)
    assert not out.any()


@needs_emulator
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_pushes_are_compacted(dtype):
    kind = getattr(hr, dtype.__name__)

    @hr.program(target="sve")
    def kept(a: kind[N], out: kind[N]):
        queue = hr.define_stream(kind)
        for i in hr.map[0:N]:
            if a[i] > 0:
                queue.push(a[i])
        queue >> out

    a = sample(SIZE, dtype=dtype)
    emulated = Emulated(kept, a, np.zeros_like(a))
    uses(emulated, "compact")
    for bits in LENGTHS:
        emulated(bits, a, out := np.zeros_like(a))
        assert sorted(out[: (a > 0).sum()]) == sorted(a[a > 0])


@needs_emulator
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_numbers_are_pairs_of_vectors(dtype):
    def turned(z, w, x, out):
        out[::2] = np.where(x > 0, z * w[::-1] - x, -z.conj() / w) + 1j
        out[1::2] = (z == z.real + 1j * w.imag) + 2 * (z != z[::-1]) + 4 * np.isnan(z + np.sqrt(x))
        return abs(z[:-1]), (w * w).sum(), z.imag[:7] + w.astype(bool)[:7], z.astype(complex)

    z, w = sample(SIZE, dtype=dtype), sample(SIZE, dtype=dtype, seed=1)
    w.imag[::3] = z.imag[::3]
    huge = np.finfo(dtype).max / 8
    uses(agree(turned, z, w, sample(SIZE, dtype=np.float32), np.zeros(2 * SIZE, dtype)), "ld2")
    extremes = np.array([huge + 1j * huge, (3 + 4j) / huge, complex(np.nan, np.inf), 0], dtype)
    lengths = Emulated(lambda z: abs(z), z)(256, extremes.repeat(9))
    np.testing.assert_allclose(lengths, abs(extremes.repeat(9)), rtol=1e-6)


@needs_emulator
def test_python_integers_still_overflow():
    def cubes(out, scale):
        for i in range(len(out)):
            out[i] = i * i * scale - i

    out, scale = np.zeros(SIZE), 2**63 // (SIZE - 1) ** 2 + 1
    emulated = Emulated(cubes, out, scale)
    uses(emulated, "smulh")
    emulated(256, out, scale - 1)
    assert out[-1] == float((SIZE - 1) ** 2 * (scale - 1) - SIZE + 1)
    with pytest.raises(OverflowError):
        emulated(256, out, scale)


def test_what_stays_scalar_is_explained():
    @hr.jit(target="sve")
    def mixed(z, bins):
        doubled = bins * 2
        turned = z * 3
        return doubled, turned, np.bincount(bins)

    text = mixed.explain(sample(50, dtype=np.longdouble), np.arange(SIZE))
    assert re.search(r"bins \* 2\n(.*\n)*?.*vectorized with SVE", text)
    assert f"scalar: SVE has no vectors of {np.dtype(np.longdouble)}" in text
    assert "scalar: several lanes could update one element" in text


def test_a_call_runs_or_says_that_this_processor_cannot():
    halved, a = hr.jit(lambda a: a / 2, target="sve"), sample(SIZE)
    assert "svwhilelt_b64" in halved.source(a) and "svwhilelt_b64" in halved.to_sdfg(a).source()
    if is_native():
        assert np.array_equal(halved(a), a / 2)
    else:
        with pytest.raises(hr.DeviceError, match=f"this {platform.machine()} processor cannot run"):
            halved(a)
