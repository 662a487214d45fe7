// For stepscope.compat.itwinai: itwinai's figures for an experiment, with any warnings as lines of text. The operands
// are run names. The runs are in the store at `uri`, or else in `reply`, which Python has fetched from a server.
#include "compat/itwinai/their_figures.h"
#include "library/call.h"
#include "scale/sources.h"

static bool read_runs(LibraryCall *call, Experiment *experiment, Error *error) {
    const char *uri = call_option(call, "uri"), *text = call_option(call, "reply");
    const char *wanted = call_option(call, "experiment");
    if (uri) return read_experiment(experiment, uri, wanted, &call->arguments.operands, error);
    json_t *reply = text ? json_loads(text, 0, NULL) : NULL;
    bool done = reply ? read_server_reply(experiment, reply, wanted, error) : fail(error, "its reply cannot be read");
    json_decref(reply);
    return done;
}

LIBRARY_CALL(itwinai_figures) {
    Experiment experiment = {0};
    WorkerRuns workers = {0};
    call->error_kind = ERROR_OF_INPUT;
    bool done = read_runs(call, &experiment, error) && list_workers(&experiment, &call->arguments.operands, &workers) &&
                work_out_as_itwinai(&workers, &call->table);
    for (size_t i = 0; i < experiment.warnings.count && done; i++)
        done = buffer_format(call_arena(call), &call->text, "%s\n", experiment.warnings.items[i]);
    experiment_free(&experiment);
    return done;
}
