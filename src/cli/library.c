// libstepscope: what the Python package calls through ctypes. Private: it changes together with
// python/stepscope/_recording.py.
#include "base/clock.h"
#include "cli/verdict.h"

#include <unistd.h>

// Starts recording the calling process. NULL, after a warning, if the folder cannot be written.
Recording *stepscope_private_start_recording(const char *folder);
const char *stepscope_private_recording_folder(const Recording *recording);
const char *stepscope_private_agent_folder(const Recording *recording);
// Prints the verdict and frees the recording.
void stepscope_private_finish_recording(Recording *recording, int status);

Recording *stepscope_private_start_recording(const char *folder) {
    Recording *recording = malloc(sizeof *recording);
    if (recording && open_recording_or_warn(recording, folder, NULL, 0)) {
        recording_start(recording, getpid(), DEFAULT_INTERVAL_MS * MILLISECOND);
        return recording;
    }
    free(recording);
    return NULL;
}

const char *stepscope_private_recording_folder(const Recording *recording) { return recording->folder.absolute; }

const char *stepscope_private_agent_folder(const Recording *recording) { return recording->agent_folder; }

void stepscope_private_finish_recording(Recording *recording, int status) {
    recording_finish(recording, ENDING_EXIT, status);
    print_verdict(recording);
    arena_free(&recording->arena);
    free(recording);
}
