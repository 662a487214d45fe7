#include "supervisor/uploading.h"

#include "base/clock.h"
#include "base/mirror_paths.h"
#include "render/words.h"
#include "services/bridge.h"

#include <unistd.h>

// The service gives up long before, unless data keeps going.
#define LONGEST_UPLOAD (86400 * SECOND)
#define START_TIME (20 * SECOND)

bool check_destination(const char *uri, Error *error) {
    Str key = str_skip(str(uri), strlen("s3://")), bucket = str_take(&key, '/');
    if (!is_s3_uri(uri) || bucket.length == 0) return fail(error, "'%s' is not s3://BUCKET/PREFIX", uri);
    while (key.length)
        if (str_is(str_take(&key, '/'), ".."))
            return fail(error, "%s: the prefix cannot contain '..', since the run could not be read back", uri);
    return check_service("s3_uploader.start", error) || fail_within(error, uri);
}

static bool ask(ServiceCall *call, const RunFolder *folder, const char *uri, pid_t recorder, Error *error) {
    json_t *arguments = json_pack("{s:s, s:s, s:b, s:i}", "folder", folder->absolute, "uri", uri, "is_restart",
                                  folder->identity.attempt != 0, "recorder", recorder);
    call->arguments = arguments;
    bool done = call_service(call, error);
    json_decref(arguments);
    return done || fail_within(error, uri);
}

void upload_start(const RunFolder *folder, const char *uri) {
    ServiceCall call = {.name = "s3_uploader.start", .time_limit_ns = START_TIME};
    Error error = {0};
    if (uri && !ask(&call, folder, uri, getpid(), &error))
        print_message("warning: nothing is uploaded until the job ends: ", error_text(&error));
    json_decref(call.result);
}

bool upload_rest(const RunFolder *folder, const char *uri, pid_t recorder, Error *error) {
    ServiceCall call = {.name = "s3_uploader.finish", .time_limit_ns = LONGEST_UPLOAD};
    TRY(ask(&call, folder, uri, recorder, error));
    Error line;
    const char *place = json_string_value(call.result);
    error_set(&line, "uploaded to %s; the local copy is %s", place ? place : uri, folder->path);
    print_message("", line.message);
    json_decref(call.result);
    return true;
}

// For the shell. NULL when memory runs out.
static const char *quoted(Arena *arena, const char *word) {
    if (!strpbrk(word, " \t\n\"'`$\\!*?[]{}()<>|&;#~")) return word;
    Buffer text = {0};
    bool done = buffer_add(arena, &text, STR("'"));
    for (; *word && done; word++) done = buffer_add(arena, &text, *word == '\'' ? STR("'\\''") : (Str){word, 1});
    return done && buffer_add(arena, &text, STR("'")) ? text.items : NULL;
}

void upload_finish(const RunFolder *folder, const char *uri, pid_t recorder) {
    Error error = {0};
    if (!uri || upload_rest(folder, uri, recorder, &error)) return;
    print_message("warning: the upload is not complete: ", error_text(&error));
    Arena arena = {0};
    const char *from = quoted(&arena, folder->absolute), *to = quoted(&arena, uri);
    error_set(&error, "the whole run is in %s; finish the upload with: stepscope upload %s %s", folder->path,
              from ? from : folder->absolute, to ? to : uri);
    print_message("", error.message);
    arena_free(&arena);
}
