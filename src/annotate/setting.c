// What the agent shares with the recorder: the launchers' variables, and the filter of the user's text.
#include "annotate/agent_api.h"
#include "base/numbers.h"
#include "log/launch.h"
#include "log/run_manifest.h"
#include "redact/message.h"

void stepscope_private_launch(int64_t rank_and_world_size[2]) {
    Launch launch = launch_from_environment();
    rank_and_world_size[0] = max_i64(launch.rank, -1);
    rank_and_world_size[1] = max_i64(launch.world_size, -1);
}

bool stepscope_private_keeps_text(const char *run_folder) { return text_policy_of(run_folder) == TEXT_KEPT; }

size_t stepscope_private_filter(int kind, bool keeps_text, char *text, size_t length, size_t room) {
    Arena arena = {0};
    Buffer filtered = {0};
    TextPolicy policy = keeps_text ? TEXT_KEPT : TEXT_FILTERED;
    Str given = {text, length};
    bool done = kind == RECOMPILE_REASON
                    ? add_recompile_reason(&arena, &filtered, given, policy)
                    : add_exception_message(&arena, &filtered, given, kind == FRAMEWORKS_MESSAGE, policy);
    length = done ? min_size(filtered.count, room) : 0;
    memcpy(text, buffer_str(&filtered).data, length);
    arena_free(&arena);
    return length;
}
