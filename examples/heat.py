"""A metal plate with a heater under it, cooling by conduction and radiation."""

import time

import numpy as np

import headrace as hr


def simulate(temperature, heater, steps, diffusion=0.2, radiation=1e-12, ambient=293.0):
    """Advances `temperature` in place. Gives the plate's mean temperature after each step."""
    history = np.empty(steps)
    plate = temperature[1:-1, 1:-1]
    for step in range(steps):
        north, south = temperature[:-2, 1:-1], temperature[2:, 1:-1]
        west, east = temperature[1:-1, :-2], temperature[1:-1, 2:]
        conducted = diffusion * (north + south + west + east - 4 * plate)
        radiated = radiation * ((plate**2) ** 2 - ambient**4)
        plate += conducted - radiated + heater
        history[step] = plate.sum() / plate.size
    return history


def timed(function, size, steps):
    x = np.linspace(-1, 1, size)
    heater = 5 * np.exp(-20 * (x[:, None] ** 2 + x**2))
    temperature = np.full((size + 2, size + 2), 293.0)
    start = time.perf_counter()
    history = function(temperature, heater, steps)
    return time.perf_counter() - start, temperature, history


def main(size=1000, steps=100):
    compiled = hr.jit(simulate)  # Or put @hr.jit above the function.
    first_call, *_ = timed(compiled, size, steps)
    headrace_time, *results = timed(compiled, size, steps)
    numpy_time, *expected = timed(simulate, size, steps)
    for result, reference in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, reference, rtol=1e-12)
    print(f"{size} x {size} plate, {steps} steps: the results match NumPy's")
    print(f"NumPy     {numpy_time:7.3f} s")
    print(f"Headrace  {headrace_time:7.3f} s  (first call, with compiling: {first_call:.2f} s)")
    print(f"Speed-up  {numpy_time / headrace_time:7.1f}x")


if __name__ == "__main__":
    main()
