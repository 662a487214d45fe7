"""Builds Nsight Systems exports with the tables and columns of real ones. Times are microseconds."""

import sqlite3
from contextlib import closing
from pathlib import Path

from support import US

SESSION_START = 1_700_000_000_000_000_000
ON_DEVICE = "start, end, deviceId, streamId, correlationId, globalPid"
TABLES = {
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{ON_DEVICE}, demangledName, gridX, gridY, gridZ",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{ON_DEVICE}, bytes, copyKind, srcKind, dstKind",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": f"{ON_DEVICE}, graphId",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
    "NVTX_EVENTS": "start, end, eventType, text, globalTid",
    "TARGET_INFO_SESSION_START_TIME": "utcEpochNs",
    "TARGET_INFO_SYSTEM_ENV": "name, value",
    "META_DATA_EXPORT": "name, value",
    "StringIds": "id, value",
}


class Export:
    def __init__(self, pid=500, start=SESSION_START):
        self.pid = pid
        self.rows = {table: [] for table in TABLES}
        self.rows["TARGET_INFO_SESSION_START_TIME"].append((start,))

    def global_id(self, thread):
        return 1 << 48 | self.pid << 24 | thread

    def string(self, value):
        strings = self.rows["StringIds"]
        strings.append((len(strings) + 1, value))
        return len(strings)

    def range(self, text, start, end, thread=1, event_type=59):
        row = (start * US, None if end is None else end * US, event_type, text, self.global_id(thread))
        self.rows["NVTX_EVENTS"].append(row)
        return self

    def work(self, table, call, launch, start, end, *details, thread=1):
        calls = self.rows["CUPTI_ACTIVITY_KIND_RUNTIME"]
        calls.append((launch * US, (launch + 5) * US, self.global_id(thread), len(calls) + 1, self.string(call)))
        row = (start * US, end * US, 0, 7, len(calls), self.global_id(0), *details)
        self.rows[f"CUPTI_ACTIVITY_KIND_{table}"].append(row)
        return self

    def kernel(self, name, launch, start, end, thread=1):
        details = (self.string(name), 8, 1, 1)
        return self.work("KERNEL", "cudaLaunchKernel_v7000", launch, start, end, *details, thread=thread)

    def write(self, path="report.sqlite"):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            for table, rows in self.rows.items():
                if rows:
                    database.execute(f"CREATE TABLE {table} ({TABLES[table]})")
                    database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
        return path
