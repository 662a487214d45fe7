#include "scale/sources.h"

#include "base/clock.h"
#include "base/files.h"
#include "engine/remote.h"
#include "log/redaction.h"
#include "read/itwinai/csv_files.h"
#include "scale/recorded_job.h"
#include "scale/survey.h"
#include "services/bridge.h"

#include <errno.h>
#include <unistd.h>

#define SERVER_TIME_LIMIT (3600 * SECOND)

static bool is_server(const char *place) { return str_starts_any(str(place), "http:// https://"); }

static json_t *json_of_texts(const char *const *texts, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(array, json_string(texts[i]));
    return array;
}

static bool ask_server(Experiment *experiment, const char *uri, const char *wanted, const TextVec *names,
                       Error *error) {
    json_t *arguments = json_pack("{s:s, s:s?, s:o}", "uri", uri, "experiment", wanted, "run_names",
                                  json_of_texts(names->items, names->count));
    ServiceCall call = {.name = "tracking.fetch", .arguments = arguments, .time_limit_ns = SERVER_TIME_LIMIT};
    bool done = call_service(&call, error) && read_server_reply(experiment, call.result, wanted, error);
    json_decref(call.result);
    json_decref(arguments);
    return done;
}

// As MLflow reads them: sqlite:///relative and sqlite:////absolute. Any other URI stays as it is.
static const char *path_of(Arena *arena, const char *place) {
    Str rest = str(place);
    if (str_starts(rest, "sqlite:///")) {
        rest = str_skip(rest, strlen("sqlite:///"));
        return text_copy(arena, str_take(&rest, '?'));
    }
    return str_starts(rest, "file:") ? local_path_of(arena, place) : place;
}

bool read_experiment(Experiment *experiment, const char *place, const char *wanted, const TextVec *run_names,
                     Error *error) {
    const char *path = path_of(&experiment->arena, place);
    Buffer shown = {0};
    TRY(path && add_redacted(&experiment->arena, &shown, str(is_server(place) ? place : "")));
    if (is_server(place))
        return ask_server(experiment, place, wanted, run_names, error) || fail_within(error, shown.items);
    if (access(path, R_OK) != 0) return fail(error, "%s: %s", path, strerror(errno));
    bool is_database;
    TRY(sniff_database_store(path, &is_database));
    if (!is_database && !is_folder(path)) return fail(error, "%s: it is no MLflow store", path);
    bool done = is_database ? read_database_store(experiment, path, wanted, error)
                            : read_file_store(experiment, path, wanted, error);
    return done || fail_within(error, path);
}

static bool copy_warnings(Study *study, const TextVec *warnings) {
    for (size_t i = 0; i < warnings->count; i++) TRY(study_warn(study, "%s", warnings->items[i]));
    return true;
}

static bool add_stores(Study *study, const TextVec *places, const StudyRequest *request, Error *error) {
    Experiment experiment = {0};
    Workers workers = {0};
    bool done = true;
    for (size_t i = 0; i < places->count && done; i++) {
        const char *wanted = request->experiment ? request->experiment : experiment.name;
        done = read_experiment(&experiment, places->items[i], wanted, &request->run_names, error);
    }
    done = done && list_workers(&experiment, &request->run_names, &workers) &&
           copy_warnings(study, &experiment.warnings) && add_tracked_jobs(study, &workers) &&
           (study->experiment = text_copy(&study->arena, str(experiment.name)));
    experiment_free(&experiment);
    return done;
}

static bool add_run(Study *study, const FoundRun *found, const StudyRequest *request, Error *error) {
    Run run;
    Error cause = {0};
    bool done = run_open(&run, found, request->options, &cause) && copy_warnings(study, &run.warnings) &&
                check_selection(&run, &request->question.selection, &cause) &&
                add_recorded_job(study, &run, &request->question, request->strategy, &cause);
    bool is_overdue = run_is_overdue(&run);
    run_close(&run);
    if (done || is_overdue) return done || fail(error, "%s", error_text(&cause));
    return study_warn(study, "%s: %s; skipped", found->name, error_text(&cause));
}

static bool add_runs(Study *study, const Found *found, const StudyRequest *request, Error *error) {
    TextVec names = {0};
    size_t first = study->jobs.count;
    TRY(copy_warnings(study, &found->warnings));
    for (const FoundRun *run = found->runs.items; run < found->runs.items + found->runs.count; run++) {
        if (request->run_names.count && !is_among(run->name, &request->run_names)) continue;
        TRY(vec_push(&study->arena, &names, run->name) && add_run(study, run, request, error));
    }
    for (size_t i = 0; i < request->run_names.count; i++)
        TRY(is_among(request->run_names.items[i], &names) ||
            study_warn(study, "there is no run '%s'; `stepscope show runs` lists them", request->run_names.items[i]));
    adopt_lone_workers(study, first);
    return close_open_epochs(study, first);
}

static bool check_not_empty(const Study *study, Error *error) {
    if (study->jobs.count) return true;
    return study->experiment ? fail(error, "the experiment '%s' has no job to report on", study->experiment)
                             : fail(error, "there is no job to report on");
}

bool read_study_of_runs(const Found *found, const StudyRequest *request, Study *study, Error *error) {
    *study = (Study){0};
    return add_runs(study, found, request, error) && check_not_empty(study, error);
}

typedef struct {
    TextVec stores, csv_files, others;
} Sources;

static bool add_texts(Arena *arena, TextVec *texts, const TextVec *more) {
    for (size_t i = 0; i < more->count; i++) TRY(vec_push(arena, texts, more->items[i]));
    return true;
}

// A job that was both recorded and logged must not count twice, so a path gives one kind of source.
static bool sort_path(Study *study, const char *place, const StudyRequest *request, Sources *sources, Error *error) {
    Arena *arena = &study->arena;
    const char *path = path_of(arena, place);
    Survey survey = {0};
    TRY(path);
    if (is_server(place) || str_starts(str(place), "sqlite:")) return vec_push(arena, &sources->stores, place);
    TRY(localize_path(arena, path, &path, &study->warnings, error) && survey_path(arena, path, &survey));
    bool takes_own = survey.has_own_runs && !(request->experiment && survey.stores.count);
    const TextVec *tracked = survey.stores.count ? &survey.stores : &survey.csv_files;
    if (tracked->count && !takes_own)
        return add_texts(arena, survey.stores.count ? &sources->stores : &sources->csv_files, tracked);
    if (tracked->count)
        TRY(study_warn(study, "%s: it lies among recorded runs, so it is left out; give it as a PATH to read it",
                       tracked->items[0]));
    return vec_push(arena, &sources->others, path);
}

bool holds_tracked_study(const TextVec *paths) {
    Study study = {0};
    Sources sources = {0};
    for (size_t i = 0; i < paths->count; i++)
        sort_path(&study, paths->items[i], &(StudyRequest){0}, &sources, &(Error){0});
    arena_free(&study.arena);
    return sources.stores.count || sources.csv_files.count;
}

bool read_study(const TextVec *paths, const StudyRequest *request, Study *study, Error *error) {
    *study = (Study){0};
    Sources sources = {0};
    Found found;

    for (size_t i = 0; i < paths->count; i++) TRY(sort_path(study, paths->items[i], request, &sources, error));
    if (sources.others.count) TRY(find_runs(&study->arena, &sources.others, NULL, &found, error));
    if (request->experiment && !sources.stores.count)
        return fail(error, "there is no experiment '%s', as the paths hold no MLflow store", request->experiment);
    const Selection *selection = &request->question.selection;
    bool is_selected = selection->ranks.count || is_bounded(selection->steps) || is_bounded(selection->time);
    if (is_selected && (sources.stores.count || sources.csv_files.count))
        return fail(error, "--ranks, --steps and --time select from recorded runs and traces, not from itwinai's data");
    return (!sources.stores.count || add_stores(study, &sources.stores, request, error)) &&
           (!sources.csv_files.count || add_csv_jobs(study, &sources.csv_files, &request->run_names)) &&
           (!sources.others.count || add_runs(study, &found, request, error)) && check_not_empty(study, error);
}
