"""Calls to services, which the executable makes through src/services/bridge.h. Private."""
