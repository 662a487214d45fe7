#include "read/xplane/linking.h"

#include "base/json/tokens.h"
#include "base/search.h"
#include "model/args.h"

#include <ctype.h>

// Above any id that a GPU gives its launches.
#define FIRST_CALL_ID (INT64_C(1) << 40)

// A call of a program, or a run of one.
typedef struct {
    uint32_t program; // the same for a function and its XLA module
    uint32_t track, row;
    int64_t start, end;
    int64_t run_id;
    uint32_t call; // for a run, the call's row once it is known
} Occurrence;

typedef VEC(Occurrence) Occurrences;

typedef struct {
    Arena *arena;
    Capture *capture;
    const uint8_t *hints;
    Interner programs;
    uint32_t *program_of; // by label, plus one
    Occurrences calls, runs;
    IntMap runs_by_id;
} Linker;

static LinkHint hint_of(const Linker *linker, uint32_t row) {
    return linker->hints[linker->capture->spans.label.items[row]];
}

// Only the best kind of marker that the profile has keeps its role.
static void choose_markers(const Linker *linker) {
    Label *labels = linker->capture->labels.items;
    LinkHint best = HINT_MODULE;
    bool has_calls = false;
    for (size_t i = 0; i < linker->capture->labels.count; i++) {
        if (linker->hints[i] >= HINT_STEP && linker->hints[i] < best) best = linker->hints[i];
        has_calls |= labels[i].role == ROLE_PROGRAM && linker->hints[i] != HINT_MODULE;
    }
    for (size_t i = 0; i < linker->capture->labels.count; i++)
        if (linker->hints[i] <= HINT_MODULE &&
            (linker->hints[i] > best || (linker->hints[i] == HINT_MODULE && has_calls)))
            labels[i].role = ROLE_NONE;
}

// "PjitFunction(<lambda>)", "jit__lambda" and "jit__lambda_(123)" all give "lambda".
static bool find_program(Linker *linker, uint32_t row, uint32_t *program) {
    uint32_t *known = &linker->program_of[linker->capture->spans.label.items[row]];
    if (*known) return *program = *known, true;
    Str name = span_name(linker->capture, row);
    const Capture *capture = linker->capture;
    if (hint_of(linker, row) == HINT_XLA_OP)
        name = json_unquoted(arg_value(capture, row, arg_with_key(capture, span_label(capture, row), "hlo_module")));
    if (hint_of(linker, row) == HINT_MODULE) name = str_take(&name, '(');
    if (hint_of(linker, row) == HINT_JAX_CALL) str_take(&name, '(');
    while (str_starts_any(name, "jit_ jit(")) name = str_skip(name, 4);
    char letters[128];
    size_t length = 0;
    for (size_t i = 0; i < name.length && length < sizeof letters; i++)
        if (isalnum((unsigned char)name.data[i])) letters[length++] = name.data[i];
    TRY(intern(linker->arena, &linker->programs, (Str){letters, length}, program));
    *known = ++*program;
    return true;
}

static bool add_occurrence(Linker *linker, uint32_t row, LinkHint hint) {
    const Capture *capture = linker->capture;
    Occurrence seen = {.track = hint == HINT_XLA_OP ? NO_ROW : span_track(capture, row),
                       .row = row,
                       .start = span_start(capture, row),
                       .end = span_end(capture, row),
                       .run_id = capture->spans.correlation.items[row],
                       .call = NO_ROW};
    TRY(find_program(linker, row, &seen.program));
    if (hint == HINT_JAX_CALL) {
        // Each call is written twice, and those in a function that is being traced run nothing.
        const Occurrence *last = linker->calls.count ? &vec_last(&linker->calls) : NULL;
        return (last && last->track == seen.track && seen.start >= last->start && seen.end <= last->end) ||
               vec_push(linker->arena, &linker->calls, seen);
    }
    if (hint == HINT_XLA_OP) {
        if (seen.run_id == UNKNOWN || seen.run_id == 0) return true;
        uint32_t known = int_map_get(&linker->runs_by_id, seen.run_id);
        if (known < linker->runs.count) {
            linker->runs.items[known].start = min_i64(linker->runs.items[known].start, seen.start);
            return true;
        }
        TRY(int_map_put(linker->arena, &linker->runs_by_id, seen.run_id, (uint32_t)linker->runs.count));
    }
    return vec_push(linker->arena, &linker->runs, seen);
}

// A pool's thread marks the start and the end of a piece of work with two instants.
static bool survey(Linker *linker) {
    Capture *capture = linker->capture;
    uint32_t region = NO_ROW;
    for (uint32_t row = 0; row < span_count(capture); row++) {
        LinkHint hint = hint_of(linker, row);
        if (hint == HINT_JAX_CALL || hint == HINT_XLA_OP || hint == HINT_MODULE) TRY(add_occurrence(linker, row, hint));
        if (hint == HINT_REGION_END && region != NO_ROW && span_track(capture, region) == span_track(capture, row))
            capture->spans.duration.items[region] =
                min_i64(max_i64(span_start(capture, row) - span_start(capture, region), 0), LONGEST_TIME);
        if (hint == HINT_REGION_START || hint == HINT_REGION_END) region = hint == HINT_REGION_START ? row : NO_ROW;
    }
    return true;
}

static int compare_calls(const void *left, const void *right) {
    const Occurrence *a = left, *b = right;
    return a->program != b->program ? COMPARE(a->program, b->program) : COMPARE(a->start, b->start);
}

static int compare_runs(const void *left, const void *right) {
    const Occurrence *a = left, *b = right;
    return a->program == b->program && a->track != b->track ? COMPARE(a->track, b->track) : compare_calls(a, b);
}

// A program's runs follow the order of its calls. Surplus runs, and those too early for their call, were asked for
// before the profile began.
static void match_in_order(Occurrence *runs, size_t run_count, const Occurrence *calls, size_t call_count) {
    for (size_t run = run_count > call_count ? run_count - call_count : 0, call = 0; run < run_count; run++)
        if (runs[run].start >= calls[call].start) runs[run].call = calls[call++].row;
}

static void match_runs(Linker *linker) {
    vec_sort(&linker->calls, compare_calls);
    vec_sort(&linker->runs, compare_runs);
    Occurrence *runs = linker->runs.items, *calls = linker->calls.items;
    for (size_t first = 0, end = 0, call = 0; first < linker->runs.count; first = end) {
        while (end < linker->runs.count && runs[end].program == runs[first].program &&
               runs[end].track == runs[first].track)
            end++;
        while (call < linker->calls.count && calls[call].program < runs[first].program) call++;
        size_t call_end = call;
        while (call_end < linker->calls.count && calls[call_end].program == runs[first].program) call_end++;
        if (call_end > call) match_in_order(runs + first, end - first, calls + call, call_end - call);
    }
}

static bool date_cpu_work(Linker *linker) {
    Capture *capture = linker->capture;
    for (size_t i = 0; i < linker->runs.count; i++)
        if (linker->runs.items[i].track == NO_ROW)
            TRY(int_map_put(linker->arena, &linker->runs_by_id, linker->runs.items[i].run_id,
                            linker->runs.items[i].call));
    for (uint32_t row = 0; row < span_count(capture); row++) {
        if (hint_of(linker, row) != HINT_XLA_OP) continue;
        uint32_t call = int_map_get(&linker->runs_by_id, capture->spans.correlation.items[row]);
        capture->spans.correlation.items[row] = call == NO_ROW ? UNKNOWN : span_start(capture, call);
    }
    return true;
}

static int compare_times(const void *left, const void *right) {
    const Occurrence *a = left, *b = right;
    return a->track != b->track ? COMPARE(a->track, b->track) : COMPARE(a->start, b->start);
}

// An op on a TPU belongs to the module around it on the same device. `track` is replaced by that device.
static void link_tpu_work(Linker *linker) {
    Capture *capture = linker->capture;
    Occurrence *runs = linker->runs.items;
    for (size_t i = 0; i < linker->runs.count; i++)
        if (runs[i].track != NO_ROW) runs[i].track = capture->tracks.items[runs[i].track].process;
    vec_sort(&linker->runs, compare_times);
    for (uint32_t row = 0; row < span_count(capture); row++) {
        if (hint_of(linker, row) != HINT_TPU_OP) continue;
        Occurrence op = {.track = capture->tracks.items[span_track(capture, row)].process,
                         .start = span_start(capture, row)};
        size_t after = FIRST_WHERE(at, 0, linker->runs.count, compare_times(&runs[at], &op) > 0);
        const Occurrence *run = after ? &runs[after - 1] : NULL;
        if (run && run->track == op.track && op.start <= run->end && run->call != NO_ROW)
            capture->spans.correlation.items[row] = capture->spans.correlation.items[run->call] =
                FIRST_CALL_ID + run->call;
    }
}

bool link_events(Builder *builder, const EventSummary *summary) {
    Linker linker = {.arena = &builder->scratch,
                     .capture = builder->capture,
                     .hints = summary->hints.items,
                     .program_of = arena_new(&builder->scratch, uint32_t, summary->hints.count)};
    TRY(linker.program_of);
    choose_markers(&linker);
    bool has_xla = false;
    for (size_t i = 0; i < summary->hints.count; i++)
        has_xla |=
            linker.hints[i] == HINT_XLA_OP || linker.hints[i] == HINT_MODULE || linker.hints[i] == HINT_REGION_END;
    if (!has_xla) return true;
    TRY(survey(&linker));
    match_runs(&linker);
    TRY(date_cpu_work(&linker));
    link_tpu_work(&linker);
    return true;
}
