// Turns the text of an event list into rows. One thread's work: nothing here touches the capture.
#pragma once

#include "base/json/split.h"
#include "model/interner.h"

// Where an event keeps one of its fields: in a number, or written out in the skeleton.
typedef struct {
    uint32_t hole; // NO_ROW for a literal
    StringId literal;
} Field;

// What the events with one skeleton share. Strings are in the parser's own interner.
typedef struct {
    char phase; // 0 when the skeleton is not valid JSON
    bool has_row;
    Field time, duration, process, thread, correlation;
    uint32_t first_arg_hole, arg_holes;
    uint64_t last_process, last_thread; // the numbers that gave last_track
    uint32_t last_track;
    uint32_t next;  // the template that came after this one last time
    uint32_t label; // in the capture, once the assembler has made it
    StringId name, category, args;
    StringId scope; // with the id, pairs async events
} EventTemplate;

typedef struct {
    int64_t time, duration, correlation;
    uint32_t template, track;
    size_t values; // offset in the batch's
} EventRow;

typedef struct {
    uint64_t events, repaired, skipped, too_deep, too_long, untimed, unknown_phase;
} EventCounts;

typedef struct {
    VEC(EventRow) rows;
    Buffer values;
    EventCounts counts;
} EventBatch;

typedef struct {
    Arena arena;
    bool unquotes_ids; // see event_parser_init
    JsonSplitter splitter;
    JsonSplit split;
    Interner skeletons, strings;
    VEC(EventTemplate) templates; // by skeleton
    uint32_t last_template;
    Interner tracks;       // process, a NUL, thread
    U32Vec capture_tracks; // each track's row in the capture plus one, once the assembler has made it
    Buffer scratch, decoded, repaired;
} EventParser;

typedef enum {
    EVENTS_BETWEEN, // all the text was used
    EVENTS_INSIDE,  // the text ends inside an event
    EVENTS_CLOSED,  // the list's closing bracket was reached
} EventsEnd;

// How far an event that is past a limit has been passed over. A depth of 0 means that there is none.
typedef struct {
    size_t depth;
    bool in_string, is_escaped;
} Overrun;

// Some writers put counters in quotes, which would give each event a skeleton of its own. With `unquotes_ids`,
// parse_events blanks out the quotes of "*_num" and "*id" numbers, in the text that it is given.
void event_parser_init(EventParser *parser, bool unquotes_ids);
void event_parser_free(EventParser *parser);
// A parser full of templates should forget them, once none of its batches is waiting to be assembled.
bool event_parser_is_full(const EventParser *parser);
void event_parser_forget(EventParser *parser);
void batch_clear(EventBatch *batch);

// Parses from between two events, and leaves in `text` what it did not use. The text is padded as for a
// JsonSplitter. The outcome does not depend on how a file is cut into texts; `is_last` says that no more follows.
// `overrun` goes from one text to the next, and stays zero after a text that is shorter than the longest event.
bool parse_events(EventParser *parser, Str *text, bool is_last, EventBatch *batch, Overrun *overrun, EventsEnd *end);
