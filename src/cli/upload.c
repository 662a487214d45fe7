#include "base/numbers.h"
#include "options/command.h"
#include "read/run/manifest.h"
#include "supervisor/uploading.h"

#include <errno.h>
#include <limits.h>

static bool upload(Arguments *arguments, Error *error) {
    if (arguments->operands.count != 2) return fail(error, "give a run folder, and the s3:// URI to send it to");
    char absolute[PATH_MAX];
    RunFolder folder = {.path = arguments->operands.items[0], .absolute = absolute};
    const char *uri = arguments->operands.items[1];
    if (!realpath(folder.path, absolute)) return fail(error, "%s: %s", folder.path, strerror(errno));
    int64_t version;
    TRY(read_run_version(&arguments->arena, absolute, &version));
    if (version == UNKNOWN) return fail(error, "%s: it is not a run folder of `stepscope record`", folder.path);
    return check_destination(uri, error) && upload_rest(&folder, uri, 0, error);
}

static int run(Arguments *arguments, Error *error) { return upload(arguments, error) ? EXIT_DONE : EXIT_BAD_INPUT; }

const Command upload_command = {.name = "upload",
                                .summary = "Uploads a run folder to S3, skipping what is already there.\n"
                                           "Use it when the upload of `record -o s3://...` was interrupted.",
                                .usage = "RUN s3://BUCKET/PREFIX",
                                .examples =
                                    "  stepscope upload stepscope-runs/20260105-100000 s3://team/runs/baseline\n",
                                .usage_status = EXIT_BAD_INPUT,
                                .run = run};
