import numpy as np

from tests.families import case
from tests.support import sample

GAPS = np.array([[1, np.nan, 3, -2], [np.nan] * 4, [np.inf, 2, 2, np.nan], [0, 5, 5, -1]])


@case(sample(3, 4, 5))
@case(sample(5, 4, 3, dtype=np.int8).T)
@case(sample(2, 2, 3, dtype=np.complex64))
@case(sample(2, 0, 3))
def moments(a):
    return (
        (a.mean(), np.mean(a, (0, 2), keepdims=True), np.mean(a, 1, where=a != 2)),
        (a.var(), np.var(a, -1, ddof=1), a.std(0), np.std(a, correction=1)),
    )


@case(sample(3, 4, dtype=np.float16), np.zeros(4))
def moments_with_dtype_and_out(a, out):
    centre = np.mean(a, 0, np.float64, keepdims=True)
    return a.mean(), a[0, 0].mean(), a.var(ddof=20), np.std(a, 0, np.float64, out, mean=centre)


@case(sample(3, 4), sample(4) ** 2)
@case(sample(3, 4, dtype=np.int8), np.arange(4))
@case(sample(3, 4), np.zeros(4), raises=ZeroDivisionError)
@case(sample(3, 4), sample(3), raises=ValueError)
def averages(a, w):
    return (
        np.average(a, 0, returned=True),
        np.average(a, 1, w, True),
        np.average(a.T, (1, 0), a * a, keepdims=True),
    )


@case(sample(3, 4))
@case(GAPS)
@case(GAPS[2:].astype(np.complex64))
@case(sample(20, 3, dtype=bool).T)
@case(sample(0, 3), raises=ValueError)
def positions_of_extremes(a):
    return a.argmax(), a.argmin(0), np.argmax(a, -1, keepdims=True), np.argmin(a[0, 0])


@case(sample(3, 4, dtype=np.int8) * 14)
def ranges_and_counts(a):
    return np.ptp(a), np.ptp(a, 0), np.count_nonzero(a), np.count_nonzero(a, 1, keepdims=True)


@case(sample(3, 6), sample(6))
@case(sample(2, 6, dtype=np.complex128), sample(6, dtype=np.int8))
def covariances(a, v):
    return np.cov(a), np.cov(v, bias=True), np.cov(a.T, v, False), np.corrcoef(a), np.corrcoef(v)


@case(sample(3, 4), np.arange(4), sample(4) ** 2)
@case(sample(3, 4), np.arange(4), -np.ones(4), raises=ValueError)
@case(sample(3, 5), np.arange(4), np.ones(4), raises=RuntimeError)
def weighted_covariances(a, counts, weights):
    return np.cov(a, fweights=counts), np.cov(a, ddof=2, fweights=counts, aweights=weights)


@case(GAPS)
@case(sample(3, 4, dtype=np.int8))
def nan_totals(a):
    return (
        (np.nansum(a), np.nanprod(a, 0), np.nanmax(a, 1), np.nanmin(a, initial=-5)),
        (np.nancumsum(a, 0), np.nancumprod(a)),
    )


@case(GAPS.astype(np.float32))
def nan_moments(a):
    return np.nanmean(a, 1), np.nanvar(a, 1, ddof=3), np.nanstd(a[:2], keepdims=True)


@case(GAPS[2:])
@case(GAPS, raises=ValueError)
def nan_positions(a):
    return np.nanargmax(a, 1), np.nanargmin(a)


@case(sample(3, 4))
@case(GAPS)
@case(sample(5, 2, dtype=np.int8))
@case(sample(0, 2))
def medians(a):
    return np.median(a), np.median(a, 0, keepdims=True), np.nanmedian(a, 1)


@case(sample(5, 4, dtype=np.float32), 0.3)
@case(GAPS, 1.0)
@case(GAPS, 1.5, raises=ValueError)
def quantiles(a, q):
    return np.quantile(a, q), np.percentile(a, [0, 75], 1), np.quantile(a, q, 0, method="higher")


@case(GAPS)
def nan_quantiles(a):
    return np.nanquantile(a, 0.4, 1), np.nanpercentile(a[::3], [10, 50], keepdims=True)
