// How a recorded process or command ended. All zeros mean that nothing is known.
#pragma once

#include "model/interner.h"

typedef enum {
    OUTCOME_UNKNOWN,
    OUTCOME_FINISHED,
    OUTCOME_EXIT, // a failing status, and nothing else to go by
    OUTCOME_SIGNAL,
    OUTCOME_EXCEPTION,
    OUTCOME_OUT_OF_MEMORY, // killed by the kernel
    OUTCOME_DEVICE_OUT_OF_MEMORY,
    OUTCOME_COUNT
} OutcomeKind;

// A number that is 0 is not known, or does not apply.
typedef struct {
    uint32_t kind;
    uint16_t lost_peer; // its exception only follows from another rank's end
    uint16_t is_abrupt; // a process that stopped without closing its log
    int64_t attempt;    // rises with each restart that starts the recorders again
    int64_t time, exit_status, signal;
    int64_t memory_kill_time; // when the kernel last killed a process for memory
    int64_t memory_used, memory_reserved, memory_limit;
    int64_t line;
    int64_t rank_plus_one; // of the process that raised the exception, in a host's outcome
    StringId exception, message, function, file;
} Outcome;

// NULL for OUTCOME_UNKNOWN.
static inline const char *outcome_name(OutcomeKind kind) {
    static const char *const names[OUTCOME_COUNT] = {
        NULL, "finished", "exit", "signal", "exception", "out_of_memory", "device_out_of_memory"};
    return names[kind];
}
