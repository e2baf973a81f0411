"""Ctrl-C stops any loop, on any thread, and leaves the caller's arrays at a whole step."""

import signal
import threading
import time

import pytest

PROGRAMS = """
import signal

def time_loop(a, steps):
    for _ in range(steps):
        a[:] = np.floor(a + np.sin(a) / 4 + 1.5)

def rows_through_time(a, steps):
    for _ in range(steps):
        a *= 1
        a += 1

def costly_rows(a, steps):
    for _ in range(min(steps, 60)):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                x = a[i, j]
                for _ in range(40):
                    x = np.tanh(x)
                a[i, j] += np.floor(1 + x / 2)
    while steps > 1:
        a += 1

def swapped(a, steps):
    for _ in range(steps):
        a += 1

def tiled_in_time(a, steps):
    for _ in range(steps):
        a[1:] = np.maximum(a[1:], 0 * a[:-1]) + 1
        a[0] += 1

def two_statements(a, steps):
    for _ in range(steps):
        a += 0.5
        a += 0.5 + 0 * a.max()

def epochs(a, steps):
    for _ in range(steps):
        for _ in range(steps):
            a += 0.5
            a += 0.5 + 0 * a.max()

def scalar_loop(a, steps):
    x = a[0, 0]
    while x < steps:
        x = np.sin(x) + 1
    return x

def vector_loop(a, steps):
    count = 0
    for j in range(steps * steps):
        if j % 7 == 3:
            count += 1
    return count

def last_part(a, steps):
    ends = np.zeros(a.size)
    for i in range(a.size):
        x = float(i == a.size - 1 and steps > 1)
        while x > 0:
            x = x * 1.0000001 % 7 + 1
        ends[i] = x
    return ends

signal.signal(signal.SIGINT, signal.default_int_handler)
for name in NAMES:
    function, a = hr.jit(globals()[name]), np.zeros((1200, 1000))
    a = a.astype(">f8") if name == "swapped" else a
    function(a, 1)
    a[:] = 0
    try:
        print("running")
        function(a, 2**31 - 1)
    except KeyboardInterrupt:
        print(np.ptp(a), a[0, 0] % 1, a[0, 0] > 0 or name.endswith(("r_loop", "part")))
"""
NAMES = [line[4:].partition("(")[0] for line in PROGRAMS.splitlines() if line.startswith("def ")]


def reply(child):
    (deadline := threading.Timer(60, child.kill)).start()
    line = child.stdout.readline()
    deadline.cancel()
    return line


@pytest.mark.parametrize("threads", [3, pytest.param(1, marks=pytest.mark.slow)])
def test_ctrl_c_stops_at_a_whole_step(start, threads):
    child = start(f"NAMES = {NAMES}{PROGRAMS}", OMP_NUM_THREADS=str(threads))
    for name in NAMES:
        assert reply(child) == "running\n"
        time.sleep(0.4)
        child.send_signal(signal.SIGINT)
        assert reply(child) == "0.0 0.0 True\n", name
    assert child.wait(60) == 0


SLOW_SWEEP = """
import signal

@hr.jit
def sweeps(a, steps, turns):
    for _ in range(steps):
        b = a.copy()
        for i in range(1, len(a)):
            for j in range(a.shape[1]):
                x = b[i - 1, j]
                for _ in range(turns):
                    x = 0.5 * x + 1
                a[i, j] = x

signal.signal(signal.SIGINT, signal.default_int_handler)
a = np.zeros((2000, 500))
sweeps(a, 1, 1)
try:
    print("running" if "tiled in time" in sweeps.explain(a, 9, 9).replace("not tiled", "") else "")
    sweeps(a, 100, 2**31 - 1)
except KeyboardInterrupt:
    print("stopped")
"""


def test_a_second_ctrl_c_ends_even_a_sweep(start):
    child = start(SLOW_SWEEP, OMP_NUM_THREADS="2")
    assert reply(child) == "running\n"
    for _ in range(2):
        time.sleep(0.7)
        child.send_signal(signal.SIGINT)
    assert reply(child) == "stopped\n"
