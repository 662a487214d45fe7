#include "scale/survey.h"

#include "base/files.h"
#include "base/io/stream.h"
#include "log/format.h"
#include "read/itwinai/csv_files.h"
#include "read/mlflow/store.h"
#include "read/reader.h"

#include <sys/stat.h>
#include <unistd.h>

// Enough for project/scalability-metrics/run/epoch-time/file. It also ends any loop of links.
enum { DEEPEST = 4 };

static bool sniff_headings(const char *path, bool *is_study) {
    Arena arena = {0};
    Stream *stream;
    Error cause = {0};
    char head[1024];
    CsvKind kind = CSV_OTHER;
    bool is_open = stream_open(&arena, path, &stream, &cause);
    bool done = is_open ? find_csv_kind((Str){head, stream_read(stream, head, sizeof head)}, &kind) : cause.message[0];
    if (is_open) stream_close(stream);
    arena_free(&arena);
    *is_study = kind != CSV_OTHER;
    return done;
}

static bool sniff_study_csv(Arena *arena, const char *path, bool was_named, bool *is_study) {
    bool is_csv = str_ends_nocase(without_compression(str(path)), ".csv");
    // One in its usual place counts whatever it holds, so that its damage is told.
    *is_study = is_csv && str_is_any(path_name(path_folder(str(path))), CSV_SUBFOLDERS);
    if (*is_study || !(is_csv || was_named)) return true;
    TRY(sniff_headings(path, is_study));
    if (*is_study || !was_named || !str_ends_nocase(str(path), ".csv")) return true;
    // One that no reader knows is taken for itwinai's, so that the message says what its headings lack.
    Source source;
    *is_study = !(sniff_path(arena, path, false, &source, &(Error){0}) && source.parts.count);
    return true;
}

static bool visit_file(Arena *arena, const char *path, bool was_named, StudyInputs *survey) {
    bool is_store = false, is_csv;
    if (was_named || str_ends(str(path), ".db") || str_has(path_name(str(path)), ".sqlite"))
        TRY(sniff_database_store(path, &is_store));
    if (is_store) return vec_push(arena, &survey->stores, path);
    return sniff_study_csv(arena, path, was_named, &is_csv) && (!is_csv || vec_push(arena, &survey->csv_files, path));
}

static bool visit(Arena *arena, const char *path, int depth, StudyInputs *survey) {
    struct stat status;
    if (stat(path, &status) != 0) return true;
    if (S_ISREG(status.st_mode)) return visit_file(arena, path, depth == 0, survey);
    if (!S_ISDIR(status.st_mode) || depth == DEEPEST) return true;
    const char *manifest = path_join(arena, path, RUN_MANIFEST), *hosts = path_join(arena, path, "hosts");
    TRY(manifest && hosts);
    if (access(manifest, F_OK) == 0 && is_folder(hosts)) return survey->has_own_runs = true;
    bool is_store;
    TRY(sniff_file_store(path, &is_store));
    if (is_store) return vec_push(arena, &survey->stores, path);
    TextVec names = {0};
    TRY(list_folder_if_any(arena, path, &names));
    for (size_t i = 0; i < names.count; i++) {
        const char *child = path_join(arena, path, names.items[i]);
        TRY(child && (names.items[i][0] == '.' || visit(arena, child, depth + 1, survey)));
    }
    return true;
}

bool survey_path(Arena *arena, const char *path, StudyInputs *survey) { return visit(arena, path, 0, survey); }
