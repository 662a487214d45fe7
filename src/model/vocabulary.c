#include "model/vocabulary.h"

const char *kind_name(Kind kind) {
    static const char *const names[KIND_COUNT] = {
        "other",    "window",       "annotation",        "phase",       "python",
        "operator", "runtime",      "overhead",          "kernel",      "copy",
        "memset",   "device_phase", "device_annotation", "device_wait", "counter_range"};
    return names[kind];
}

const char *role_name(Role role) {
    static const char *const names[ROLE_COUNT] = {0,
                                                  "step",
                                                  "input",
                                                  "input_start",
                                                  "input_end",
                                                  "forward",
                                                  "inference",
                                                  "held_out",
                                                  "backward",
                                                  "update",
                                                  "optimizer",
                                                  "checkpoint",
                                                  "gc",
                                                  "compile",
                                                  "profiler",
                                                  "worker_batch",
                                                  "collective",
                                                  "collective_call",
                                                  "module",
                                                  "transfer",
                                                  "background",
                                                  "copy_call",
                                                  "sync",
                                                  "graph_launch",
                                                  "eval_step",
                                                  "program",
                                                  "tracing",
                                                  "deferred",
                                                  "awaited_input",
                                                  "stage",
                                                  "negotiation",
                                                  "stack_dump",
                                                  "worker_life"};
    return names[role];
}

const char *cause_name(Cause cause) {
    static const char *const names[CAUSE_COUNT] = {
        "profiler", "gc",       "compile",   "checkpoint", "eval",   "straggler", "communication",
        "input",    "transfer", "optimizer", "compute",    "launch", "host"};
    return names[cause];
}

Cause cause_named(Str name) {
    Cause cause = 0;
    while (cause < CAUSE_HOST && !str_is(name, cause_name(cause))) cause++;
    return cause;
}

const char *state_name(SampleState state) {
    static const char *const names[STATE_COUNT] = {"python", "framework", "numeric", "driver", "native", "waiting"};
    return names[state];
}

const char *status_name(Status status) {
    static const char *const names[STATUS_COUNT] = {0, "finished", "failed", "killed", "running"};
    return names[status];
}
