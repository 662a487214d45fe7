#include "analyze/core/all_views.h"

static const Column columns[] = {
    {"run", UNIT_TEXT, FOLD_FIRST, "its name, for --run"},
    {"path", UNIT_TEXT, FOLD_FIRST, "its folder, or its only file"},
    {"format", UNIT_TEXT, FOLD_FIRST, "stepscope or kineto"},
    {"ranks", UNIT_COUNT, FOLD_FIRST, "how many ranks it has data for"},
};

// This one is about the paths and reads no capture, so the engine fills it.
const View runs_view = {.name = "runs", .help = "the runs that the paths hold", VIEW_COLUMNS(columns)};
