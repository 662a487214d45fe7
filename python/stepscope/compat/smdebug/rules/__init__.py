"""Rules of your own, in Python, over a trial's tensors."""

from .req_tensors import RequiredTensors
from .rule import Rule
from .rule_invoker import invoke_rule

__all__ = ["RequiredTensors", "Rule", "invoke_rule"]
