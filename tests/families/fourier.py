import numpy as np

from tests.families import case
from tests.support import sample


@case(sample(10, 11), 0, raises=ValueError)
@case(sample(10, dtype=np.complex128), 4, raises=TypeError)
@case(sample(10, 11), 7)
@case(sample(10, 11, dtype=np.float32).T, 16)
def one_axis(a, n):
    return (
        np.fft.fft(a), np.fft.ifft(a, n, 0, "ortho"), np.fft.rfft(a, n), np.fft.irfft(a),
        np.fft.hfft(a, n), np.fft.ihfft(a, norm="forward"),
    )  # fmt: skip


@case(sample(10, 11, 12))
def several_axes(a):
    return (
        np.fft.fft2(a), np.fft.ifft2(a, (4, -1)), np.fft.rfft2(a), np.fft.irfft2(a),
        np.fft.fftn(a), np.fft.ifftn(a, axes=[0]), np.fft.rfftn(a, (3, 5), (2, 0)),
        np.fft.irfftn(a),
    )  # fmt: skip


@case(sample(10, 11), 0, raises=ZeroDivisionError)
@case(sample(10, 11), 6)
@case(sample(11, 12), 7)
def frequencies(a, n):
    return np.fft.fftfreq(n, 0.1), np.fft.rfftfreq(n), np.fft.fftshift(a), np.fft.ifftshift(a, 1)
