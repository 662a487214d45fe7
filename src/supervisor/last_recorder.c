#include "supervisor/last_recorder.h"

#include "act/claims.h"
#include "base/files.h"
#include "supervisor/running_job.h"

#include <unistd.h>

// From another host, a log that has just been closed looks like one that is being written. So its recorder leaves a
// mark, and does so before it looks for the others'.
static const char *mark_of(Arena *arena, const char *hosts, Str log_name) {
    return text_format(arena, "%s/.ended-%.*s", hosts, STR_ARGS(log_name));
}

static bool is_still_recording(Arena *arena, const char *hosts, Str file) {
    const char *mark = mark_of(arena, hosts, (Str){file.data, file.length - strlen(".log")}),
               *log = path_join(arena, hosts, file.data);
    RunManifest manifest;
    return mark && log && access(mark, F_OK) != 0 && read_log_manifest(arena, log, &manifest) &&
           is_being_written(log, &manifest);
}

bool is_last_recorder(Recording *recording) {
    Arena *arena = &recording->arena;
    const char *hosts = path_join(arena, recording->folder.absolute, HOSTS_FOLDER);
    if (!recording->folder.identity.job || !hosts) return true;
    const char *mark = recording->log_name ? mark_of(arena, hosts, str(recording->log_name)) : NULL;
    if (mark) publish_file(mark, STR(""), true);
    TextVec files = {0};
    size_t recorders = 0;
    list_folder(arena, hosts, &files);
    for (size_t i = 0; i < files.count; i++) {
        if (!str_ends(str(files.items[i]), ".log")) continue;
        if (is_still_recording(arena, hosts, str(files.items[i]))) return false;
        recorders++;
    }
    // Recorders that join later, as after a restart, have a verdict of their own to give.
    const char *name = text_format(arena, ".verdict-%zu", recorders);
    return !name || claim(&(ClaimScope){recording->folder.absolute, .is_run_folder = true}, name);
}
