// `stepscope _task BUILD`: what a Ray worker runs. A task comes on the standard input, and its reply goes to the
// standard output. Private: it changes together with python/stepscope/services/ray_worker.py.
#include "cli/task.h"

#include "base/files.h"
#include "base/version.h"
#include "engine/ray/task.h"
#include "options/command.h"

#include <errno.h>
#include <unistd.h>

static bool read_input(Arena *arena, Buffer *input) {
    char bytes[1 << 16];
    for (ssize_t count; (count = read(STDIN_FILENO, bytes, sizeof bytes)) != 0;)
        TRY(count > 0 ? buffer_add(arena, input, (Str){bytes, (size_t)count}) : errno == EINTR);
    return true;
}

int run_task(const char *build, Error *error) {
    if (!str_is(str(build), stepscope_build)) {
        error_set(error, "this is build %s", stepscope_build);
        return EXIT_BAD_INPUT;
    }
    Arena arena = {0};
    Buffer task = {0};
    Packer reply = {0};
    bool done = read_input(&arena, &task) && do_task(buffer_str(&task), &reply) &&
                write_all(STDOUT_FILENO, reply.bytes.items, reply.bytes.count);
    if (!done) error_set(error, "%s", strerror(errno));
    arena_free(&reply.arena);
    arena_free(&arena);
    return done ? EXIT_DONE : EXIT_FAILURE;
}
