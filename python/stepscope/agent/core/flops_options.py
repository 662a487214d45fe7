"""The figures that the user gave to `record`, which passes them on in the environment."""

from __future__ import annotations

import os

from . import native


def flops_setting() -> str:
    """A number, "on", "always", "off", or empty."""
    return os.environ.get("STEPSCOPE_FLOPS", "")


def _figure(text: str, scale: float) -> int:
    try:
        figure = float(text) * scale
    except ValueError:
        return 0
    return round(figure) if 1 <= figure < 9e18 else 0


def log_given_work(library: native.Native) -> None:
    flops, peak = _figure(flops_setting(), 1), _figure(os.environ.get("STEPSCOPE_PEAK_TFLOPS", ""), 1e12)
    if flops:
        library.write(native.FLOPS, [flops, 1])
    if peak:
        library.write(native.FACT, [peak], "peak_flops")
