// Keeps the lines around a finding in the run folder, from the source that Python gives.
#include "engine/report/excerpts.h"
#include "library/call.h"

LIBRARY_CALL(keep_excerpt) {
    Location location = {.file = call_option(call, "file")};
    TRY(option_number(&call->arguments, "line", 1, INT32_MAX, &location.line, error));
    keep_excerpt(&call->opened->job.run, &location, call_option(call, "source"));
    return true;
}
