"""Compiles kernels with NVIDIA's run-time compiler, which needs no GPU."""

from ctypes import byref, c_char_p, c_size_t, c_void_p, create_string_buffer

from headrace.runtime.cuda import libraries
from headrace.runtime.errors import CompileError


def compile_kernels(source: str, architectures: list[int], is_relaxed: bool) -> bytes:
    """Machine code; or for unlike devices, PTX that the driver finishes for each."""
    nvrtc = libraries.find("nvrtc")
    if nvrtc is None:
        raise CompileError("NVIDIA's compiler was not found. Run: pip install 'headrace[cuda]'")
    nvrtc.nvrtcGetErrorString.restype = c_char_p
    program = c_void_p()

    def check(status: int, log: str = "") -> None:
        if status:
            cause = next((x for x in log.splitlines() if "error" in x), log)
            raise CompileError(f"{nvrtc.nvrtcGetErrorString(status).decode()}: {cause[:300]}")

    def output(kind: str) -> bytes:
        check(getattr(nvrtc, f"nvrtcGet{kind}Size")(program, byref(size := c_size_t())))
        check(getattr(nvrtc, f"nvrtcGet{kind}")(program, found := create_string_buffer(size.value)))
        return found.raw

    form, kind = ("sm", "CUBIN") if len(architectures) == 1 else ("compute", "PTX")
    options = f"-arch={form}_{architectures[0]} -fmad={str(is_relaxed).lower()} -ftz=false"
    words = f"{options} -std=c++17 -device-int128 -minimal -w".encode().split()
    check(nvrtc.nvrtcCreateProgram(byref(program), source.encode(), b"kernels.cu", 0, None, None))
    try:
        status = nvrtc.nvrtcCompileProgram(program, len(words), (c_char_p * len(words))(*words))
        check(status, output("ProgramLog").decode(errors="replace"))
        return output(kind)
    finally:
        check(nvrtc.nvrtcDestroyProgram(byref(program)))
