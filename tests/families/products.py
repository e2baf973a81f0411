import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(20, 30), sample(30, 17))
@case(sample(20, 0), sample(0, 17))
@case(sample(30, 20, dtype=np.complex64).T, sample(60, 34, dtype=np.complex64)[::-2, ::2])
@case(sample(20, 30, dtype=np.int8), sample(30, 17, dtype=np.uint8))
@case(sample(3, 4, dtype=bool), sample(4, 2, dtype=bool))
@case(sample(20, 30, dtype=np.float16), sample(30, 17, dtype=np.float16))
@case(sample(20, 30), sample(17, 30), raises=ValueError)
def matrices_and_vectors(a, b):
    x = np.ones(a.shape[1], a.dtype)
    return a @ b, np.dot(b.T, a.T), a.dot(x), np.matmul(x, b), x @ x, np.inner(a, a)


@case(sample(2, 1, 14, 15), sample(3, 15, 13), sample(15))
@case(sample(2, 1, 2, 3, dtype=np.complex64), sample(3, 3, 2), sample(3, dtype=np.complex64))
def stacks(a, b, x):
    return (
        (a @ b, np.linalg.matmul(a, b[0]), a[0, 0] @ b, np.dot(a, b), np.dot(2, x)),
        (np.vecdot(x, a), np.linalg.vecdot(b, b, axis=1), np.vdot(a, a), np.vdot(b[0].T, b[1])),
    )


if hasattr(np, "matvec"):

    @case(sample(4, 14, 15, dtype=complex), sample(4, 15, dtype=complex))
    def stacked_vectors(a, x):
        return np.matvec(a, x), np.vecmat(x, a[0].T)


@case(sample(14, 14), sample(14, 14, seed=1), np.zeros((3, 14, 14), np.float32))
def outputs(a, b, out):
    np.matmul(a, b, out=out)
    a @= b
    np.dot(a, b, out=b)
    return np.matmul(a, a, out=a), np.outer(a[0], b[1], out[0]), np.matmul(a, b, dtype=np.float32)


@case(sample(4, 4), np.zeros((4, 4), np.float32), raises=ValueError)
@case(sample(4, 4), np.zeros((4, 4)).T, raises=ValueError)
@case(sample(4, 4), np.zeros((4, 1)), raises=ValueError)
def unacceptable_output(a, out):
    return np.dot(a, a, out)


@case(sample(13, 14, 15), sample(15, 14, 16))
def tensors(a, b):
    return (
        np.tensordot(a, b, 1),
        np.tensordot(a, b, axes=([1, 2], [1, 0])),
        np.linalg.tensordot(a[:, 1:], a[:, :-1], axes=((0, 1), (0, 1))),
        np.tensordot(a[0], a[1]),
        np.tensordot(a[0, 0], b[0], 0),
    )


@case(sample(13, 14, 15), sample(15, 15), sample(15))
@case(sample(2, 3, 2, dtype=np.int8), sample(2, 2, dtype=np.int8).T, sample(2, dtype=np.int8))
def contractions(t, a, x):
    return (
        (np.einsum("ij,jk", a, a), np.einsum("bij,bkj->kbi", t, t), np.einsum("...j,j", t, x)),
        (np.einsum("ii", a), np.einsum("ijk->j", t), np.einsum("ii,i->i", a, x[:1])),
        (np.einsum("i,ij,j", x, a, x), np.einsum("abi,ij,jk,k->ba", t, a, a, x)),
        (np.einsum(a, [1, 0], x, [0]), np.einsum("i,i", x, x, optimize=True)),
    )


@case(sample(3, 3, 4), np.zeros(4))
def einsum_views(t, out):
    np.einsum("iij->ij", t)[0] += 1
    return np.einsum("kji", t), np.einsum("ii...->...i", t), np.einsum("iij->j", t, out=out)


@case("ij,jk->il", sample(2, 2), raises=ValueError)
@case("i,j", sample(2, 2), raises=ValueError)
@case("...i,...i->i", sample(2, 2), raises=ValueError)
@case("ii,jk", sample(1, 3), raises=ValueError)
@case("ij,jk", sample(2, 3), raises=ValueError)
def bad_subscripts(subscripts, a):
    return np.einsum(subscripts, a, a)


@case(sample(5, 3), sample(3, dtype=np.float32))
@case(sample(3, 4, dtype=np.uint8).T, sample(3, dtype=np.uint8))
def small_products(a, x):
    return (
        (np.outer(a, x), np.linalg.outer(x, x), np.kron(a, a.T), np.kron(x, a), np.kron(2, x)),
        (np.cross(a, x), np.cross(a.T, a.T[:, ::-1], axis=0), np.linalg.cross(x, a[0])),
        (np.trace(a), a.trace(-1, dtype=np.float32), np.linalg.trace(a[None], offset=1)),
    )


@case(sample(50, 2), sample(3))
@case(sample(50, 4), sample(3), raises=ValueError)
def planar_cross(a, x):
    return np.cross(a, x), np.cross(x, a), np.cross(a[0], a[1])


@case(sample(2, 7, 7), 0)
@case(sample(2, 7, 7), 1)
@case(sample(2, 7, 7), 3)
@case(sample(2, 7, 7), 22)
@case(sample(2, 7, 7), -2, tolerance=1e-10)
@case(sample(2, 7, 6), 2, raises=np.linalg.LinAlgError)
def powers(a, n):
    return np.linalg.matrix_power(a, n)


@case(sample(14, 30), sample(30), np.zeros((1, 14)))
def chains(a, x, out):
    return (
        np.linalg.multi_dot([a, a.T, a, a.T]),
        np.linalg.multi_dot((x, a.T, a, x)),
        np.linalg.multi_dot([a, x]),
        np.linalg.multi_dot([x, a.T, a, a.T], out=out),
    )


@case(sample(5, 8, dtype=np.float32))
@case(sample(8, 5, dtype=complex).T)
@case(sample(5, 8, dtype=np.int8))
def norms(a):
    norm, x = np.linalg.norm, a[0]
    return (
        (norm(a), norm(x), norm(a, keepdims=True), norm(a, axis=0), norm(a, 1, 1, True)),
        (norm(x, 0), norm(x, 3), norm(x, -0.5), norm(x, np.inf), norm(x, -np.inf)),
        (norm(a, "fro"), norm(a, 1), norm(a, -1), norm(a, np.inf, (1, 0), True)),
        (np.linalg.vector_norm(a, ord=1), np.linalg.matrix_norm(a[None], ord=-np.inf)),
    )


@case(sample(3, 5, 4))
def spectral_norms(a):
    return np.linalg.norm(a[0], 2), np.linalg.norm(a, -2, (2, 0)), np.linalg.norm(a[1], "nuc")


@case(sample(40), 1)
@case(sample(40), 4)
@case(sample(40)[:0], np.inf)
@case(sample(40)[:0], -np.inf, raises=ValueError)
@case(sample(40), "fro", raises=ValueError)
@case(sample(4, 4, 4), 2, raises=ValueError)
def norm_orders(x, ord):
    return np.linalg.norm(x, ord)
