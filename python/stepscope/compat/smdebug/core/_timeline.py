"""Where record_trace_events goes: into the recording if there is one, and otherwise into a timeline in the trial."""

from __future__ import annotations

import json
import os
import time
from typing import Any, Callable

from ....agent import marks
from ....agent.core import native

_EVENTS_IN_A_FILE = 10_000


class Timeline:
    def __init__(self, add_file: Callable[[str, str], None]) -> None:
        self._add_file = add_file
        self._events: list[tuple[str, int, dict[str, Any]]] = []
        self._last_stamp = 0

    def add(self, timestamp: float, track: str, name: str, phase: str, duration: float, args: dict[str, Any]) -> None:
        start_us, length_us = round(timestamp * 1e6), round(duration * 1e6) if phase == "X" else 0
        attached = marks.active_attachment()
        recorder = attached.wake() if attached is not None else None
        if recorder is not None:
            arguments = json.dumps({"training_phase": track, **args}, default=str)
            start = start_us * 1000 - (time.time_ns() - time.monotonic_ns())
            recorder.library.span(
                recorder.label(native.SPAN, name or track, arguments), start, start + length_us * 1000
            )
            return
        event = {"name": name, "ph": phase, "args": args, **({"dur": length_us} if phase == "X" else {})}
        self._events.append((track, start_us, event))
        if len(self._events) >= _EVENTS_IN_A_FILE:
            self.flush()

    def flush(self) -> None:
        events, self._events = self._events, []
        if not events:
            return
        origin = min(start for _, start, _ in events)
        pids = {track: pid for pid, track in enumerate(dict.fromkeys(track for track, _, _ in events), 1)}
        lines = [{"name": "process_name", "ph": "M", "pid": 0, "args": {"start_time_since_epoch_in_micros": origin}}]
        lines += [{"name": "process_name", "ph": "M", "pid": pid, "args": {"name": name}} for name, pid in pids.items()]
        lines += [{**event, "pid": pids[track], "ts": start - origin} for track, start, event in events]
        # A file is named for the end of its last event.
        self._last_stamp = max(self._last_stamp + 1, *(start + event.get("dur", 0) for _, start, event in events))
        hour = time.strftime("%Y%m%d%H", time.gmtime(self._last_stamp / 1e6))
        node = f"{os.getpid()}-{os.uname().nodename.replace('_', '-')}"
        path = f"framework/pevents/{hour}/{self._last_stamp}_{node}_pythontimeline.json"
        self._add_file(path, "[\n" + ",\n".join(json.dumps(line, default=str) for line in lines) + "\n]\n")
