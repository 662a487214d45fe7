#include "record/recording.h"

#include "base/clock.h"
#include "base/files.h"

#include <unistd.h>

bool recording_open(Recording *recording, const char *wanted, char *const *command, Error *error) {
    *recording = (Recording){0};
    TRY(claim_run_folder(&recording->arena, wanted, command, &recording->folder, error));
    TRY(recording->agent_folder = path_join(&recording->arena, recording->folder.absolute, AGENT_FOLDER));
    // Only the program's name is kept, since arguments can hold secrets.
    const char *program = command ? text_copy(&recording->arena, path_name(str(command[0]))) : NULL;
    recording->log = log_open(recording->folder.absolute, HOSTS_FOLDER,
                              &(Manifest){.role = "host", .rank = -1, .world_size = -1, .command = program});
    return true;
}

void recording_start(Recording *recording, pid_t job, int64_t interval_ns) {
    if (!recording->log) return;
    log_write(recording->log, &(Record){RECORD_FACT, monotonic_ns(), FIELDS(interval_ns), .text = STR("interval_ns")});
    recording->monitor = monitor_start(recording->log, job, interval_ns);
}

void recording_finish(Recording *recording, Ending ending, int status) {
    if (!recording->log) return;
    log_write(recording->log, &(Record){RECORD_EXIT, monotonic_ns(), FIELDS(ending, status)});
    // Waiting for a stuck sampler takes long enough for the log to flush by itself.
    if (!recording->monitor || monitor_stop(recording->monitor)) log_close(recording->log);
    recording->log = NULL;
    recording->monitor = NULL;
}

bool recording_was_cut_short(Recording *recording) {
    const char *token = path_join(&recording->arena, recording->folder.absolute, WRITE_WARNING_TOKEN);
    return token && access(token, F_OK) != 0 && is_folder(recording->folder.absolute);
}
