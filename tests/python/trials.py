"""Writes trials as smdebug lays them out, for the cases that its own hook cannot be made to produce."""

import json
import struct
from pathlib import Path

from support import corpus

DTYPES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "complex64": 8, "int64": 9}
DTYPES.update(bool=10, bfloat16=14, uint16=17, complex128=18, float16=19, uint32=22, uint64=23)
MODES = {"TRAIN": 1, "EVAL": 2, "PREDICT": 3, "GLOBAL": 4}
START = 1_700_000_000


def real_job():
    return corpus().parent / "smdebug" / "pt-cprofile"


def checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def tensor_message(value):
    """From an array, a list of strings, or (dtype, shape, bytes)."""
    if isinstance(value, list):
        return field(2, field(2, field(1, len(value)))) + b"".join(field(8, text) for text in value)
    dtype, shape, content = value if isinstance(value, tuple) else (value.dtype.name, value.shape, value.tobytes())
    sizes = b"".join(field(2, field(1, size)) for size in shape)
    return field(1, DTYPES.get(dtype, dtype)) + field(2, sizes) + field(4, content)


class Trial:
    def __init__(self, folder="trial", workers=1, collections=None, has_checksums=True):
        self.folder, self.has_checksums = Path(folder), has_checksums
        listed = {name: {"tensor_names": names} for name, names in (collections or {}).items()}
        document = json.dumps({"collections": listed, "_meta": {"num_workers": workers}})
        self.put("collections/000000000/worker_0_collections.json", document.encode())

    def put(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        draft = self.folder / f"{name}.tmp"
        draft.write_bytes(content)
        draft.replace(self.folder / name)

    def events(self, step, worker="worker_0"):
        return self.folder / f"events/{step:012}/{step:012}_{worker}.tfevents"

    def index(self, step, worker="worker_0"):
        return self.folder / f"index/{step // 1000:09}/{step:012}_{worker}.json"

    def save(self, step, tensors, worker="worker_0", mode="TRAIN", mode_step=None, time=None, shapes=None):
        mode_step, content, entries = step if mode_step is None else mode_step, b"", []
        notes = {"mode_step": mode_step, "mode": MODES[mode]}
        metadata = b"".join(field(1, field(1, key) + field(2, str(value))) for key, value in notes.items())
        for name, value in tensors.items():
            summary = field(1, field(1, name) + field(8, tensor_message(value)) + field(9, metadata))
            event = b"\x09" + struct.pack("<d", time or START + step) + field(2, step) + field(5, summary)
            length = struct.pack("<Q", len(event))
            footer = checksum(event) if self.has_checksums else struct.pack("<I", 0x062DC0B3)
            entries.append({"tensorname": name, "start_idx": len(content), "length": len(event) + 16})
            content += length + checksum(length) + event + footer
        events, index = (
            path.relative_to(self.folder) for path in (self.events(step, worker), self.index(step, worker))
        )
        document = {
            "meta": {"mode": mode, "mode_step": mode_step, "event_file_name": str(events)},
            "tensor_payload": entries,
            "shape_payload": [{"tensorname": name, "shape": shape} for name, shape in (shapes or {}).items()],
        }
        self.put(events, content)
        self.put(index, json.dumps(document).encode())
        return self

    def end(self):
        self.put("training_job_end.ts", b"")
        return self
