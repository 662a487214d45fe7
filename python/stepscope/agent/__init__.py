"""The part of stepscope that lives in the training process. Private.

The recorder copies this package into each run folder as `_stepscope_agent`, so it uses only relative imports and the
standard library of Python 3.8. It collects facts; the analysis is in C.
"""

import os

# Tells the agent's own frames from the job's.
AGENT_FOLDER = os.path.dirname(__file__) + os.sep
