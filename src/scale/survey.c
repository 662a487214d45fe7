#include "scale/survey.h"

#include "base/files.h"
#include "base/stream.h"
#include "read/itwinai/csv_files.h"
#include "read/mlflow/store.h"
#include "read/reader.h"

#include <sys/stat.h>
#include <unistd.h>

// Enough for project/scalability-metrics/run/epoch-time/file. It also ends any loop of links.
enum { DEEPEST = 4 };

static bool is_study_csv(const char *path, bool was_named) {
    bool is_csv = str_ends_nocase(without_compression(str(path)), ".csv");
    // One in its usual place counts whatever it holds, so that its damage is told.
    if (is_csv && str_is_any(path_name(path_folder(str(path))), CSV_SUBFOLDERS)) return true;
    Arena arena = {0};
    Stream *stream;
    char head[1024];
    bool is_study = (is_csv || was_named) && stream_open(&arena, path, &stream, &(Error){0});
    if (is_study) {
        is_study = csv_kind((Str){head, stream_read(stream, head, sizeof head)}) != CSV_OTHER;
        stream_close(stream);
    }
    arena_free(&arena);
    return is_study;
}

// Taken for itwinai's, so that the message says what its headings lack.
static bool is_unknown_csv(Arena *arena, const char *path) {
    Source source;
    return str_ends_nocase(str(path), ".csv") &&
           !(sniff_path(arena, path, false, &source, &(Error){0}) && source.parts.count);
}

static bool is_run_folder(Arena *arena, const char *path) {
    const char *manifest = path_join(arena, path, "run.json"), *hosts = path_join(arena, path, "hosts");
    return manifest && hosts && access(manifest, F_OK) == 0 && is_folder(hosts);
}

static bool visit(Arena *arena, const char *path, int depth, Survey *survey) {
    struct stat status;
    if (stat(path, &status) != 0) return true;
    if (S_ISREG(status.st_mode)) {
        bool may_be_database = depth == 0 || str_ends(str(path), ".db") || str_has(path_name(str(path)), ".sqlite");
        if (may_be_database && is_database_store(path)) return vec_push(arena, &survey->stores, path);
        bool is_csv = is_study_csv(path, depth == 0) || (depth == 0 && is_unknown_csv(arena, path));
        return !is_csv || vec_push(arena, &survey->csv_files, path);
    }
    if (!S_ISDIR(status.st_mode) || depth == DEEPEST) return true;
    if (is_run_folder(arena, path)) return survey->has_own_runs = true;
    if (is_file_store(path)) return vec_push(arena, &survey->stores, path);
    TextVec names = {0};
    list_folder(arena, path, &names);
    for (size_t i = 0; i < names.count; i++) {
        const char *child = path_join(arena, path, names.items[i]);
        TRY(child && (names.items[i][0] == '.' || visit(arena, child, depth + 1, survey)));
    }
    return true;
}

bool survey_path(Arena *arena, const char *path, Survey *survey) { return visit(arena, path, 0, survey); }
