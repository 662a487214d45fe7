// All of an XSpace but its events: planes, their names for things, lines, and where each line's events lie.
#pragma once

#include "base/int_map.h"
#include "read/xplane/content.h"

// How a stat's value is kept.
typedef enum {
    STAT_VARIES,      // a number goes with the span, and text with its label
    STAT_DEFINES,     // it says what the event is, so even a number goes with the label
    STAT_INTERNAL,    // the profiler's own bookkeeping; dropped
    STAT_CORRELATION, // ties a launch to its work
    STAT_RUN,         // tells the runs of an XLA program apart
} StatUse;

typedef struct {
    Str name;
    StatUse use;
} StatName;

typedef struct {
    Str name, display_name;
    Str message; // holds the stats that all such events own
} EventName;

typedef enum { PLANE_OTHER, PLANE_HOST, PLANE_GPU, PLANE_TPU } PlaneKind;

typedef struct {
    Str name;
    PlaneKind kind;
    int64_t device;
    IntMap event_rows, stat_rows; // by id
    VEC(EventName) event_names;
    VEC(StatName) stat_names;
    VEC(Str) stats;
} Plane;

// Some consecutive events of a line.
typedef struct {
    ByteRange extent;
    uint32_t count;
} EventBlock;

typedef enum {
    LINE_THREAD,
    LINE_INPUT_THREAD, // works ahead for an input pipeline
    LINE_XLA_THREAD,   // runs XLA programs on the CPU
    LINE_STREAM,
    LINE_TPU_OPS,
    LINE_TPU_MODULES,
    LINE_DEVICE_STEPS,
    LINE_DEVICE_NOTES, // repeats or explains the time of other lines
    LINE_UNKNOWN,
} LineKind;

// Of a line of the host.
LineKind kind_of_thread(Str name);

typedef struct {
    Arena arena;
    ByteRange extent;
    uint32_t plane;
    LineKind kind;
    int64_t id, base_ns;
    Str name;
    VEC(EventBlock) blocks;
    bool is_broken;
} Line;

typedef struct {
    Arena arena;
    VEC(Plane) planes;
    VEC(Line) lines;
    VEC(Str) messages; // the profiler's own errors and warnings
    Str host;
    bool is_cut, is_broken;
} Outline;

// Free it even if this fails.
bool read_outline(const Content *content, size_t threads, Outline *outline);
void outline_free(Outline *outline);

typedef enum { STAT_ABSENT, STAT_REAL, STAT_UNSIGNED, STAT_SIGNED, STAT_TEXT } StatType;

typedef struct {
    uint32_t name; // in Plane.stat_names
    StatType type;
    uint64_t bits;
    Str text;
} EventStat;

// False for a stat with no name or with a value of no use, such as a serialised message.
static inline bool decode_stat(const Plane *plane, Str message, EventStat *stat) {
    *stat = (EventStat){0};
    uint64_t id = 0;
    for (WireField field; wire_next(&message, &field);) {
        uint32_t row = field.number == 7 ? int_map_get(&plane->stat_rows, (int64_t)field.value) : NO_ROW;
        if (field.number == 1) id = field.value;
        if (field.number >= 2 && field.number <= 4) *stat = (EventStat){.type = field.number - 1, .bits = field.value};
        if (field.number == 5) *stat = (EventStat){.type = STAT_TEXT, .text = field.bytes};
        if (row != NO_ROW) *stat = (EventStat){.type = STAT_TEXT, .text = plane->stat_names.items[row].name};
    }
    stat->name = int_map_get(&plane->stat_rows, (int64_t)id);
    return stat->name != NO_ROW && stat->type != STAT_ABSENT;
}

// UNKNOWN unless it is an integer, or text that spells one.
int64_t stat_integer(EventStat stat);

// Absent when there is none of that name.
EventStat find_stat(const Plane *plane, const EventStat *stats, size_t count, const char *name);
EventStat plane_stat(const Plane *plane, const char *name);
