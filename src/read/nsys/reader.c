// Nsight Systems' SQLite exports, and its own reports by way of them. Each process that uses a GPU is a part.
//
// An export also holds the environment, command lines and output of every process on the machine. Those tables are
// never read.
#include "read/reader.h"
#include "base/files.h"
#include "read/nsys/import.h"
#include "read/rank_names.h"
#include "read/zeroed_times.h"

#include <inttypes.h>

enum { MOST_PROCESSES = 4096 };

typedef struct {
    Arena *arena;
    IntMap seen;
    I64Vec processes;
    Interval time;
} ProcessList;

static bool count_event(void *context, DatabaseRow *row) {
    ProcessList *found = context;
    int64_t process = max_i64(row_integer(row, 0), 0) >> ID_BITS, start = row_integer(row, 1),
            end = row_integer(row, 2);
    if (start == UNKNOWN || end < start) return true;
    found->time = (Interval){min_i64(found->time.start, start), max_i64(found->time.end, end)};
    return int_map_get(&found->seen, process) != NO_ROW ||
           (int_map_put(found->arena, &found->seen, process, 0) && vec_push(found->arena, &found->processes, process));
}

// With no work on a GPU at all, the processes that have ranges or calls stand in.
static bool take_census(Database *database, ProcessList *found) {
    static const char *const work[] = {"CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_GRAPH_TRACE",
                                       "CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMSET"};
    static const char *const others[] = {"NVTX_EVENTS", "CUPTI_ACTIVITY_KIND_RUNTIME"};
    for (size_t i = 0; i < COUNT_OF(work); i++)
        TRY(database_scan(database, (TableScan){work[i], "globalPid start end", UNKNOWN, count_event}, found));
    for (size_t i = 0; i < COUNT_OF(others) && found->processes.count == 0; i++)
        TRY(database_scan(database, (TableScan){others[i], "globalTid start end", UNKNOWN, count_event}, found));
    vec_sort(&found->processes, compare_i64);
    return true;
}

typedef struct {
    int64_t start;
    bool is_normalized;
} NsysSession;

static bool take_start(void *context, DatabaseRow *row) {
    ((NsysSession *)context)->start = row_integer(row, 0);
    return true;
}

static bool take_setting(void *context, DatabaseRow *row) {
    NsysSession *session = context;
    Str name = row_text(row, 0), value = row_text(row, 1);
    if (str_is(name, "EXPORT_PARAM_TIME_NORMALIZE")) session->is_normalized = str_is(value, "true");
    return true;
}

// What to add to the export's times for nanoseconds since 1970, or UNKNOWN. A shift is the user's own correction of
// the clock, so it stays in.
static bool find_epoch(Database *database, int64_t *epoch) {
    NsysSession session = {.start = UNKNOWN};
    TRY(database_scan(database, (TableScan){"TARGET_INFO_SESSION_START_TIME", "utcEpochNs", UNKNOWN, take_start},
                      &session) &&
        database_scan(database, (TableScan){"META_DATA_EXPORT", "name value", UNKNOWN, take_setting}, &session) &&
        database_scan(database, (TableScan){"EXPORT_META_DATA", "name value", UNKNOWN, take_setting}, &session));
    *epoch = session.is_normalized ? 0 : session.start > 0 ? session.start : UNKNOWN;
    return true;
}

static bool list_parts(Arena *arena, Database *database, const char *path, Source *source, Error *error) {
    ProcessList found = {.arena = &database->arena, .time = {INT64_MAX, -INT64_MAX}};
    int64_t epoch;
    TRY(take_census(database, &found) && find_epoch(database, &epoch));
    if (found.processes.count == 0 && (database->missing_bytes || database->damaged_tables.count))
        return fail(error, "it is an Nsight Systems export that %s, and no event in it is complete",
                    database->missing_bytes ? "was cut short" : "is damaged");
    if (found.processes.count == 0)
        return fail(error, "it is an Nsight Systems export with no CUDA or NVTX events; record with --trace=cuda,nvtx");
    if (found.processes.count > MOST_PROCESSES) return fail(error, "it names %zu processes", found.processes.count);
    for (size_t i = 0; i < found.processes.count; i++)
        TRY(vec_push(arena, &source->parts,
                     (Part){.path = path,
                            .variant = (int64_t)i,
                            .process = found.processes.items[i],
                            .rank = found.processes.count == 1 ? rank_in_name(path_name(str(path))) : UNKNOWN,
                            .world_size = UNKNOWN,
                            .first_time = epoch == UNKNOWN ? UNKNOWN : add_capped(epoch, found.time.start),
                            .last_time = epoch == UNKNOWN ? UNKNOWN : add_capped(epoch, found.time.end)}));
    return true;
}

// The list of tables starts on the first page, but can go on anywhere.
static bool looks_like_export(Str head) { return str_has_any(head, "StringIds CUPTI_ACTIVITY_KIND NVTX_EVENTS"); }

static bool sniff(Arena *arena, const Probe *probe, Source *source, Error *error) {
    bool is_report = is_nsys_report(probe->head);
    if (!is_report && !is_sqlite_file(probe->head)) return true;
    Database database;
    bool is_open = database_open(&database, probe->path, error);
    // With its list of tables lost, it may have been one.
    bool is_export =
        !is_open || is_report || database_has_table(&database, "StringIds") || looks_like_export(probe->head);
    bool done = !is_export || (is_open && list_parts(arena, &database, probe->path, source, error));
    database_close(&database);
    return done;
}

static bool warn_of_damage(const NsysImport *import) {
    const Database *database = import->database;
    Builder *builder = import->builder;
    Buffer tables = {0};
    for (size_t i = 0; i < database->damaged_tables.count; i++)
        TRY(buffer_format(import->arena, &tables, "%s%s", i ? ", " : "; rows are lost from ",
                          database->damaged_tables.items[i]));
    if (database->missing_bytes)
        TRY(builder_warn(builder, "lacks its last %" PRIu64 " bytes%.*s; the readable events are kept",
                         database->missing_bytes, STR_ARGS(buffer_str(&tables))));
    else if (tables.count || database->image.damage[0])
        TRY(builder_warn(builder, "is damaged%s%s%.*s; the readable events are kept",
                         database->image.damage[0] ? ": " : "", database->image.damage, STR_ARGS(buffer_str(&tables))));
    if (import->unnamed_rows) TRY(builder_warn(builder, "lacks the names of some events"));
    return !import->bad_rows ||
           builder_warn(builder, "has %zu events of process %" PRId64 " with impossible times; skipped",
                        import->bad_rows, import->process & ID_MASK);
}

// An export does not say what the job ran on, but its kernels' names do.
static Framework framework_of_kernels(const Capture *capture) {
    Framework found = FRAMEWORK_UNKNOWN;
    for (const Label *label = capture->labels.items; label < capture->labels.items + capture->labels.count; label++) {
        Str name = capture_text(capture, label->name);
        if (str_has_any(name, "at::native:: aten::")) return FRAMEWORK_TORCH;
        if (str_has(name, "tensorflow::")) found = FRAMEWORK_TENSORFLOW;
        if (!found && str_has_any(name, "hlo_module=jit_ hlo_module=pjit_")) found = FRAMEWORK_JAX;
    }
    return found;
}

static bool read_process(const Part *part, const ReadOptions *options, Builder *builder, Error *error) {
    Database database;
    NsysImport import = {
        .builder = builder, .arena = &builder->scratch, .database = &database, .process = part->process};
    bool done = database_open(&database, part->path, error) && find_epoch(&database, &builder->capture->facts.epoch) &&
                import_strings(&import) && import_cuda(&import) && import_nvtx(&import) && warn_of_damage(&import) &&
                drop_zeroed_spans(builder);
    builder->capture->facts.framework = framework_of_kernels(builder->capture);
    database_close(&database);
    progress_add(options->progress, part->size);
    return done && (span_count(builder->capture) || fail(error, "it holds no timed events"));
}

const Reader nsys_reader = {
    .format = "nsys", .joining = JOINS_BY_TIME, .cacheable = true, .sniff = sniff, .read = read_process};
