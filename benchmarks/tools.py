"""How each tool runs a kernel whose source is unchanged. Each loads only in its own process."""

import functools
import importlib
import importlib.util
import inspect
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

Function = Callable[..., Any]
Arguments = tuple[Any, ...]


def rebound(function: Function, wrap: Callable[[Function], Function], **names: Any) -> Function:
    """`function` in a copy of its module, with `names` replaced and every function wrapped."""
    scope = function.__globals__ | names
    for name, original in function.__globals__.items():
        if inspect.isfunction(original):
            copied = FunctionType(original.__code__, scope, name, original.__defaults__)
            copied.__kwdefaults__ = original.__kwdefaults__
            scope[name] = wrap(copied)
    return scope[function.__name__]


def _headrace(function: Function, _example: Arguments) -> Function:
    return importlib.import_module("headrace").jit(function)


def _numba(function: Function, _example: Arguments, parallel: bool = False) -> Function:
    numba = importlib.import_module("numba")
    # The same liberties as Headrace takes with sums and products.
    return rebound(function, numba.njit(parallel=parallel, fastmath={"reassoc", "contract"}))


def _dace(function: Function, example: Arguments) -> Function:
    dace = importlib.import_module("dace")
    dace.Config.set("compiler", "allow_view_arguments", value=True)
    program = dace.program(auto_optimize=True)(function)
    try:
        program.to_sdfg(*example, simplify=False)
    except Exception:  # Shapes made from integer arguments need them as constants.
        given = inspect.signature(function).bind(*example).arguments
        function.__annotations__ = {n: dace.compiletime for n in given if isinstance(given[n], int)}
        program = dace.program(auto_optimize=True)(function)
    return program


def _pythran(function: Function, example: Arguments) -> Function:
    def spell(value: Any) -> str:
        if isinstance(value, np.ndarray):
            return f"{value.dtype}[{','.join(':' * value.ndim)}]"
        return type(value).__name__

    source = Path(inspect.getfile(function)).read_text().split("\ndef arguments(")[0]
    export = f"# pythran export {function.__name__}({', '.join(map(spell, example))})\n"
    Path("built.py").write_text(export + source)
    command = [sys.executable, "-m", "pythran.run", "-O3", "-march=native", "-fopenmp", "built.py"]
    if subprocess.run([*command, "-DUSE_XSIMD"], capture_output=True).returncode:
        subprocess.run(command, check=True, capture_output=True)
    sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    return getattr(importlib.import_module("built"), function.__name__)


def _jax(function: Function, example: Arguments) -> Function:
    jax = importlib.import_module("jax")
    jax.config.update("jax_enable_x64", True)
    static = [k for k, value in enumerate(example) if isinstance(value, int)]
    jitted = jax.jit(rebound(function, lambda f: f, np=jax.numpy), static_argnums=static)
    return lambda *args: jax.block_until_ready(jitted(*args))


# A tool's name begins with that of its package.
TOOLS: dict[str, Callable[[Function, Arguments], Function]] = {
    "numpy": lambda function, _example: function,
    "headrace": _headrace,
    "numba": _numba,
    "numba-parallel": functools.partial(_numba, parallel=True),
    "dace": _dace,
    "pythran": _pythran,
    "jax": _jax,
}


def installed() -> list[str]:
    return [tool for tool in TOOLS if importlib.util.find_spec(tool.partition("-")[0])]
