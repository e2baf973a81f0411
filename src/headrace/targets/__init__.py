"""Turns an optimized graph into code for one kind of hardware.

`cpu`, `cuda`, `hls` and `sve` are the targets, and `base` says what each must provide. The other
modules are what they share.
"""
