// What the agent shares with the recorder: the launchers' variables, and the hiding of secrets.
#include "annotate/agent_api.h"
#include "base/numbers.h"
#include "log/launch.h"
#include "log/redaction.h"

void stepscope_private_launch(int64_t rank_and_world_size[2]) {
    Launch launch = launch_from_environment();
    rank_and_world_size[0] = max_i64(launch.rank, -1);
    rank_and_world_size[1] = max_i64(launch.world_size, -1);
}

size_t stepscope_private_redact(char *text, size_t length) {
    Arena arena = {0};
    Buffer redacted = {0};
    length = add_redacted(&arena, &redacted, (Str){text, length}) ? min_size(redacted.count, length) : 0;
    memcpy(text, buffer_str(&redacted).data, length);
    arena_free(&arena);
    return length;
}
