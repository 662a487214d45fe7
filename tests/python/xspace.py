"""Writes XPlane files, for what no real profile at hand has. Times are microseconds."""

import struct
from pathlib import Path


def varint(value):
    value &= 2**64 - 1
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    return bytes([*out, value])


def field(number, value):
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


class Plane:
    def __init__(self, name, base_ns=0, **stats):
        self.name, self.base_ns, self.stats = name, base_ns, stats
        self.lines, self.event_ids, self.stat_ids = {}, {}, {}

    def stat(self, name, value):
        number = {float: 2, int: 4, str: 5}[type(value)]
        return field(1, self.stat_ids.setdefault(name, len(self.stat_ids) + 1)) + field(number, value)

    def event(self, line, event, start, end, **stats):
        identity = self.event_ids.setdefault(event, len(self.event_ids) + 1)
        body = field(1, identity) + field(2, round(start * 1e6)) + field(3, round((end - start) * 1e6))
        self.lines.setdefault(line, []).append(body + b"".join(field(4, self.stat(*pair)) for pair in stats.items()))
        return self

    def encode(self):
        stats = [field(6, self.stat(*pair)) for pair in self.stats.items()]
        lines = [
            field(3, field(1, number) + field(2, name) + field(3, self.base_ns) + b"".join(field(4, e) for e in events))
            for number, (name, events) in enumerate(self.lines.items(), 1)
        ]
        names = [
            field(number, field(1, identity) + field(2, field(1, identity) + field(2, name)))
            for number, ids in ((4, self.event_ids), (5, self.stat_ids))
            for name, identity in ids.items()
        ]
        return field(1, b"".join([field(2, self.name), *lines, *names, *stats]))


def write_xspace(path, *planes, extra=b""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(b"".join(plane.encode() for plane in planes) + extra)
    return str(path)
