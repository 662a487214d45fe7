// The targets of `stepscope scale`: MLflow's stores, a server's reply, and itwinai's CSV files.
#include "fuzz.h"

#include "pages/request.h"
#include "scale/print.h"
#include "scale/sources.h"

static bool scalability_as_json(FILE *out, const void *result) { return print_scalability_json(out, result); }

static void assess(Attempt *attempt, Study *study) {
    Scalability result = {0};
    Buffer json = {0};
    REQUIRE(assess_study(study, &PLAIN_SCALE_OPTIONS, &result) &&
            print_scalability_text(attempt->sink, &result, (Screen){0}) &&
            printed_text(&attempt->arena, scalability_as_json, &result, &json));
    require_json(buffer_str(&json));
    scalability_free(&result);
}

void fuzz_study(Attempt *attempt) {
    StudyRequest request = {.question = WHOLE_RUN, .options.threads = 1};
    Study study = {0};
    Error error = {0};
    unpack_files(attempt, NULL);
    if (read_study(&(TextVec){&attempt->folder, 1, 0}, &request, &study, &error))
        assess(attempt, &study);
    else
        REQUIRE_DESCRIBED(attempt, &error);
    arena_free(&study.arena);
}

void fuzz_mlflow_reply(Attempt *attempt) {
    json_t *reply = json_loadb(attempt->input.data, attempt->input.length, 0, NULL);
    if (!reply) return;
    Experiment experiment = {0};
    WorkerRuns workers = {0};
    Study study = {0};
    if (read_server_reply(&experiment, reply, NULL, &(Error){0})) {
        REQUIRE(list_workers(&experiment, &(TextVec){0}, &workers) && add_tracked_jobs(&study, &workers));
        if (study.jobs.count) assess(attempt, &study);
    }
    arena_free(&study.arena);
    experiment_free(&experiment);
    json_decref(reply);
}
