#include "analyze/job/endings.h"

#include "base/files.h"

#include <inttypes.h>
#include <signal.h>

enum { LONGEST_MESSAGE = 200 };

static int64_t known(int64_t value) { return value ? value : UNKNOWN; }

EndingFacts ending_of(const Capture *capture) {
    const Outcome *outcome = &capture->facts.outcome;
    bool is_about_memory = outcome->kind == OUTCOME_OUT_OF_MEMORY || outcome->kind == OUTCOME_DEVICE_OUT_OF_MEMORY;
    return (EndingFacts){.kind = outcome->kind,
                         .rank =
                             outcome->rank_plus_one && capture->facts.is_system ? outcome->rank_plus_one - 1 : UNKNOWN,
                         .exit_status = outcome->kind == OUTCOME_FINISHED ? 0 : known(outcome->exit_status),
                         .signal = known(outcome->signal),
                         .line = known(outcome->line),
                         .memory_used = is_about_memory ? known(outcome->memory_used) : UNKNOWN,
                         .memory_reserved = known(outcome->memory_reserved),
                         .memory_limit = is_about_memory ? known(outcome->memory_limit) : UNKNOWN,
                         .exception = capture_text(capture, outcome->exception),
                         .message = capture_text(capture, outcome->message),
                         .function = capture_text(capture, outcome->function),
                         .file = capture_text(capture, outcome->file)};
}

static bool add_signal(Arena *arena, Buffer *text, int64_t number) {
#define NAMED(signal) [signal] = #signal
    static const char *const names[] = {NAMED(SIGHUP),  NAMED(SIGINT),  NAMED(SIGQUIT), NAMED(SIGILL),  NAMED(SIGABRT),
                                        NAMED(SIGBUS),  NAMED(SIGFPE),  NAMED(SIGKILL), NAMED(SIGUSR1), NAMED(SIGSEGV),
                                        NAMED(SIGUSR2), NAMED(SIGPIPE), NAMED(SIGALRM), NAMED(SIGTERM), NAMED(SIGXCPU)};
    return number > 0 && number < (int64_t)COUNT_OF(names) && names[number]
               ? buffer_format(arena, text, "was killed by %s", names[number])
               : buffer_format(arena, text, "was killed by signal %" PRId64, number);
}

static bool add_place(Arena *arena, Buffer *text, const EndingFacts *ending) {
    if (ending->rank != UNKNOWN) TRY(buffer_format(arena, text, " on rank %" PRId64, ending->rank));
    if (!ending->file.length || ending->line == UNKNOWN) return true;
    Str file = path_name(ending->file);
    return str_is(ending->function, "<module>")
               ? buffer_format(arena, text, " at %.*s:%" PRId64, STR_ARGS(file), ending->line)
               : buffer_format(arena, text, " in %.*s (%.*s:%" PRId64 ")", STR_ARGS(ending->function), STR_ARGS(file),
                               ending->line);
}

static bool add_bytes(Arena *arena, Buffer *text, const char *before, int64_t bytes, const char *after) {
    bool is_large = bytes >= INT64_C(1) << 30;
    return bytes == UNKNOWN ||
           buffer_format(arena, text, "%s%.1f %s%s", before, (double)bytes / (is_large ? 1 << 30 : 1 << 20),
                         is_large ? "GiB" : "MiB", after);
}

static bool add_memory(Arena *arena, Buffer *text, const EndingFacts *ending, const char *use) {
    return ending->memory_used == UNKNOWN || (add_bytes(arena, text, ", with ", ending->memory_used, use) &&
                                              add_bytes(arena, text, " and ", ending->memory_reserved, " reserved") &&
                                              add_bytes(arena, text, " of ", ending->memory_limit, ""));
}

static bool add_message(Arena *arena, Buffer *text, Str message) {
    message = str_trim(message);
    Str line = str_take(&message, '\n');
    size_t length = min_size(line.length, LONGEST_MESSAGE);
    while (length > 0 && length < line.length && (line.data[length] & 0xC0) == 0x80) length--;
    return !length || buffer_format(arena, text, ": %.*s%s", (int)length, line.data, length < line.length ? "..." : "");
}

static bool add_ending(Arena *arena, Buffer *text, const EndingFacts *ending) {
    switch (ending->kind) {
    case OUTCOME_FINISHED: return buffer_add(arena, text, STR("finished"));
    case OUTCOME_EXIT: return buffer_format(arena, text, "failed with exit status %" PRId64, ending->exit_status);
    case OUTCOME_SIGNAL: return add_signal(arena, text, ending->signal);
    case OUTCOME_EXCEPTION:
        return buffer_format(arena, text, "failed with %.*s", STR_ARGS(ending->exception)) &&
               add_place(arena, text, ending) && add_message(arena, text, ending->message);
    case OUTCOME_OUT_OF_MEMORY:
        return buffer_add(arena, text, STR("was killed for lack of memory")) && add_place(arena, text, ending) &&
               add_memory(arena, text, ending, " last seen in use");
    case OUTCOME_DEVICE_OUT_OF_MEMORY:
        return buffer_add(arena, text, STR("ran out of GPU memory")) && add_place(arena, text, ending) &&
               add_memory(arena, text, ending, " allocated");
    default: return true;
    }
}

const char *describe_ending(Arena *arena, const EndingFacts *ending) {
    Buffer text = {0};
    return add_ending(arena, &text, ending) ? buffer_str(&text).data : NULL;
}
