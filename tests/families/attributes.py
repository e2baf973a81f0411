import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(3, 4, dtype=np.float32))
@case(np.array(2))
@case(np.int16(3))
def geometry(a):
    nested = [a, a]
    return (
        (a.shape, a.ndim, a.size, a.dtype, a.itemsize, a.nbytes, np.isscalar(a)),
        (np.shape(nested), np.ndim(nested), np.size(nested), np.size(nested, 0)),
    )


@case(sample(3, 4, dtype=complex)[:, ::2])
@case(sample(3))
@case(np.complex64(1 + 2j))
def complex_parts(z):
    parts = z.real, z.imag, np.real(z * 2), np.imag(z * 2)
    return parts, z.conj(), z.conjugate(), np.iscomplexobj(z), np.isrealobj(z)


@case(sample(5, dtype=complex))
@case(sample(5), raises=ValueError)
def parts_are_views(z):
    z.imag[1:] = z.real[:-1]
    z.real[0] = 7


@case(sample(2, 3))
@case(sample(2, 3, dtype=np.uint8))
@case(sample(2, 1), raises=IndexError)
def python_numbers(a):
    return a.item(1, 2), a.item(-2), a[:1, :1].item(), a[0, 0].item(), a[0, 0].copy(), a[1].tolist()


@case(sample(2), raises=ValueError)
def item_of_many(a):
    return a.item()


@case(sample(4, 3), 2)
def fill_in_place(a, x):
    a[::2].fill(x)


@case(sample(3, dtype=np.float32), 2)
def dtypes(a, n):
    return (
        (np.result_type(a, n), np.result_type(a, np.int64), np.promote_types(a.dtype, np.int8)),
        (np.dtype("i2"), np.finfo(a.dtype).eps, np.iinfo(np.int8).max, a.dtype.type(n)),
        (np.issubdtype(a.dtype, np.floating), np.can_cast(a.dtype, int), a.dtype == np.float32),
    )


@case(100)
@case(2.75)
@case(sample(3, dtype=np.uint8))
@case(200, raises=OverflowError)
def scalar_types(x):
    return (
        (np.bool_(x), np.int8(x), np.int16(x), np.int32(x), np.int64(x)),
        (np.uint8(x), np.uint16(x), np.uint32(x), np.uint64(x)),
        (np.longlong(x).tolist(), np.ulonglong(x).tolist()),
        (np.float16(x), np.float32(x), np.float64(x), np.longdouble(x)),
        (np.complex64(x), np.complex128(x), np.clongdouble(x)),
    )


@case(sample(3, 4))
def attributes_are_set(a):
    z = np.zeros(a.shape, complex)
    also = z
    z.real, z.imag = a, 2
    z.shape = -1
    return also, z.shape


@case(sample(4, 3), 2)
def index_expressions(a, k):
    return a[np.s_[k:, 0]], a[np.index_exp[::k]]


@case(np.float32(1.25))
def a_scalar_has_an_arrays_attributes(x):
    facts = x.shape, x.ndim, x.size, x.dtype, x.itemsize, x.nbytes
    reduced = x.sum(), x.prod(), x.max(), x.min(), x.any(), x.all(), x.var(), x.std()
    shaped = x.T, x.transpose(), x.squeeze(), x.flatten(), x.repeat(2), x.conj()
    others = x.round(1), x.argmax(), x.argmin(), x.cumsum(), x.cumprod()
    return facts, reduced, shaped, others, x.astype(int).choose([5, 6])


@case(sample(3, 2, dtype=np.int32))
@case(sample(4, dtype=np.uint8))
def byteswap(a):
    return a.byteswap(), a.byteswap(inplace=True) is a
