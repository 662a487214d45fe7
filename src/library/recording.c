// Recording from inside a program, for python/stepscope/_recording.py.
#include "base/clock.h"
#include "cli/verdict.h"
#include "record/planner.h"
#include "render/words.h"

#include <unistd.h>

typedef struct {
    Recording recording;
    Planner *planner;
} Session;

// Starts recording the calling process. `settings` holds keys and their values in turn, and then a NULL. The keys are
// max_disk and PLAN_KEYS. NULL with an error for a wrong setting, and NULL after a warning if the folder cannot be
// written.
Session *stepscope_private_start_recording(const char *folder, const char *const *settings, const char *config_path,
                                           Error *error);
const char *stepscope_private_recording_folder(const Session *session);
const char *stepscope_private_agent_folder(const Session *session);
const char *stepscope_private_plan_name(const Session *session);
// Prints the verdict and frees the session.
void stepscope_private_finish_recording(Session *session, int status);

static void warn(const char *message) { print_message("warning: ", message); }

static bool read_settings(const char *const *settings, Plan *plan, int64_t *most_bytes, Error *error) {
    *plan = (Plan){.origin_ns = wall_ns()};
    for (; *settings; settings += 2) {
        Error cause = {0};
        bool is_good = str_is(str(settings[0]), "max_disk")
                           ? parse_size_limit(settings[1], most_bytes, &cause)
                           : plan_set(plan, str(settings[0]), str(settings[1]), &cause);
        if (!is_good) return fail(error, "%s %s", settings[0], error_text(&cause));
    }
    return true;
}

Session *stepscope_private_start_recording(const char *folder, const char *const *settings, const char *config_path,
                                           Error *error) {
    Plan plan;
    int64_t most_bytes = 0;
    Session *session = read_settings(settings, &plan, &most_bytes, error) ? malloc(sizeof *session) : NULL;
    if (!session || !open_recording_or_warn(&session->recording, folder, NULL, most_bytes)) {
        free(session);
        return NULL;
    }
    session->planner = planner_open(session->recording.folder.absolute, &plan, config_path, warn);
    planner_watch(session->planner);
    recording_start(&session->recording, getpid(), DEFAULT_INTERVAL_MS * MILLISECOND);
    return session;
}

const char *stepscope_private_recording_folder(const Session *session) { return session->recording.folder.absolute; }

const char *stepscope_private_agent_folder(const Session *session) { return session->recording.agent_folder; }

const char *stepscope_private_plan_name(const Session *session) { return planner_name(session->planner); }

void stepscope_private_finish_recording(Session *session, int status) {
    planner_close(session->planner);
    recording_finish(&session->recording, ENDING_EXIT, status);
    print_verdict(&session->recording, &(Policy){0});
    arena_free(&session->recording.arena);
    free(session);
}
