// A span's arguments are a JSON object. Its label holds the object's text with a JSON_HOLE for each value that
// varies; the span holds those values, each as JSON text and a NUL. Arguments cost little until they are asked for.
#pragma once

#include "base/json/split.h"
#include "model/capture.h"

// The arguments that analyses read. Case does not matter.
#define ARG_DEVICE "device"
#define ARG_STREAM "stream"
#define ARG_SAMPLES "samples"
#define ARG_ITERABLE "iterable"
#define ARG_PERSISTENT "persistent_workers"
#define ARG_PINNED "pin_memory"
#define ARG_TENSORS "tensors"
#define ARG_ELEMENTS "elements"
#define ARG_FUSED "fused"
#define ARG_OWN "own"
#define ARG_SHAPES "Input Dims"
#define ARG_TYPES "Input type"
#define ARG_SCALARS "Concrete Inputs"
#define ARG_AUTOGRAD_ID "Sequence number"
#define ARG_BYTES "bytes"
#define ARG_BLOCKS_PER_SM "blocks per SM"
#define ARG_OCCUPANCY "est. achieved occupancy %"
#define ARG_GRID "grid"
#define ARG_BLOCK "block"
#define ARG_REGISTERS "registers per thread"
#define ARG_SHARED_MEMORY "shared memory"
#define ARG_OPERATOR "operator"
#define ARG_OPERATOR_TYPE "operator type"
#define ARG_EAGER "is_eager"
#define ARG_FLOPS "flops"
#define ARG_STAGE_SOURCE "stage source"
#define ARG_PARALLELISM "parallelism"
#define ARG_BUFFER_LIMIT "buffer_limit"
#define ARG_AWAITED_STREAM "wait_on_stream"
#define ARG_AWAITED_EVENT "wait_on_cuda_event_record_corr_id"
#define ARG_COLLECTIVE "Collective name"
#define ARG_ELEMENT_TYPE "dtype"
#define ARG_ELEMENTS_IN "In msg nelems"
#define ARG_ELEMENTS_OUT "Out msg nelems"
#define ARG_GROUP "Process Group Name"
#define ARG_GROUP_PURPOSE "Process Group Description"
#define ARG_GROUP_RANKS "Process Group Ranks"
#define ARG_GROUP_SIZE "Group size"
#define ARG_OVERLAPPED "overlapped" // the collective began before its span, which is only the wait for it
#define ARG_FUNCTION "function"
#define ARG_FILE "file"
#define ARG_LINE "line"
#define ARG_RECOMPILE "recompile"
#define ARG_REASON "reason"
// Only in a log of collectives, which holds nothing else of the job.
#define ARG_LOGGED_STATE "logged state"     // completed, pending, or retired: over, for better or worse
#define ARG_LOGGED_NUMBER "logged sequence" // the same on all ranks of the group; absent between two ranks
#define ARG_LOG_IS_PARTIAL "log is partial" // so the lack of a collective proves nothing

// Where one argument is, for all spans of a label.
typedef struct {
    Str text;      // empty when the label has no such argument
    uint32_t hole; // how many holes precede it
    bool was_quoted;
} ArgPlace;

ArgPlace arg_place(const Capture *capture, const Label *label, const char *key);

// The argument as JSON text; empty when absent. Holes inside a nested object are left as they are. A number, or
// a list of numbers, that was written as a string comes without its quotes.
Str arg_value(const Capture *capture, uint32_t row, ArgPlace place);
Str span_arg(const Capture *capture, uint32_t row, const char *key);

// UNKNOWN when the argument is absent or not an integer. Digits in quotes count.
int64_t span_arg_integer(const Capture *capture, uint32_t row, const char *key);

// Appends the whole object with its holes filled, on one line. "{}" when there are no arguments.
bool args_write(Arena *arena, Buffer *out, const Capture *capture, const Label *label, uint64_t values);
