"""stepscope: a profiler for machine-learning training.

`stepscope record -- python train.py` needs none of this. `record` does the same from inside a program, and `step` and
`span` mark what no hook recognises. Every other name in this package is private.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from ._recording import record

# Under `stepscope record`, the agent that the recorder brought along is the one at work.
if TYPE_CHECKING or "_stepscope_agent" not in sys.modules:
    from .agent.marks import span, step
else:
    from _stepscope_agent.marks import span, step

__all__ = ["record", "span", "step"]
__version__ = "0.1.0"
