"""The module path under which itwinai keeps its reports."""
