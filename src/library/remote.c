#include "engine/discover/remote.h"

#include "library/call.h"

// Gives the folder or file that holds a PATH's content on this machine.
LIBRARY_CALL(local_path) {
    const char *local;
    call->error_kind = ERROR_OF_INPUT;
    return localize_path(call_arena(call), call_option(call, "path"), &local, &(TextVec){0}, error) &&
           buffer_add(call_arena(call), &call->text, str(local));
}
