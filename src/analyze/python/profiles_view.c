#include "analyze/core/all_views.h"
#include "analyze/python/profiles.h"

#define NEEDS_PROFILE "This needs a Python profile: from cProfile, pyinstrument, py-spy or SageMaker Debugger."
#define PHASES "step, forward, after_forward, between_steps, initialization or finalization"

static const Column profile_columns[] = {
    {"rank", UNIT_ID, FOLD_FIRST, "the training process"},
    {"mode", UNIT_TEXT, FOLD_FIRST, "train, eval or predict"},
    {"step", UNIT_ID, FOLD_FIRST, "null outside the loop"},
    {"phase", UNIT_TEXT, FOLD_FIRST, PHASES},
    {"start_ns", UNIT_TIME, FOLD_FIRST, "when the profiler started"},
    {"duration_ns", UNIT_DURATION, FOLD_FIRST, "how long it ran"},
    {"measured_ns", UNIT_DURATION, FOLD_FIRST, "the sum of its functions' own time"},
    {"profiler", UNIT_TEXT, FOLD_FIRST, "cprofile, pyinstrument, py-spy, or else the format"},
    {"timer", UNIT_TEXT, FOLD_FIRST, "wall, cpu or off_cpu; null where the source does not say"},
    {"thread", UNIT_TEXT, FOLD_FIRST, "as the source names it"},
    {"name", UNIT_TEXT, FOLD_FIRST, "as the source names the profile"},
};

static bool map_profiles(Scope *scope, Table *rows) {
    const bool *selected = selected_profiles(scope);
    TRY(selected);
    for (size_t i = 0; i < scope->capture->profiles.count; i++) {
        const Profile *profile = &scope->capture->profiles.items[i];
        int64_t step;
        if (!selected[i]) continue;
        TRY(step_of_profile(scope, profile, &step) &&
            table_add(rows, scope_rank(scope), scope_text(scope, profile->mode), integer(step),
                      scope_text(scope, profile->phase), scope_time(scope, profile->time.start),
                      integer(interval_length(profile->time)), integer(profile->measured),
                      scope_text(scope, profile->profiler), scope_text(scope, profile->timer),
                      scope_text(scope, profile->thread), scope_text(scope, profile->name)));
    }
    return true;
}

const View profiles_view = {.name = "profiles",
                            .help = "each interval that a Python profiler covered",
                            VIEW_COLUMNS(profile_columns),
                            .order = "rank start_ns",
                            .map = map_profiles,
                            .empty = NEEDS_PROFILE};

// clang-format off
#define FUNCTION_COLUMNS \
    {"function", UNIT_TEXT, FOLD_KEY, "its plain name"}, \
    {"file", UNIT_TEXT, FOLD_KEY, "null for a built-in"}, \
    {"line", UNIT_ID, FOLD_KEY, "where it starts"}
#define FIGURE_COLUMNS \
    {"self_ns", UNIT_DURATION, FOLD_SUM, "in the function itself"}, \
    {"total_ns", UNIT_DURATION, FOLD_SUM, "with the functions that it calls"}, \
    {"calls", UNIT_COUNT, FOLD_SUM, "how often it was called; null with stack samples"}, \
    {"primitive_calls", UNIT_COUNT, FOLD_SUM, "the calls that are not recursive"}
// clang-format on
#define FIGURE_VALUES(call)                                                                                            \
    integer((call)->self), integer((call)->total), integer((call)->calls), integer((call)->primitive_calls)

static const Column step_columns[] = {
    {"rank", UNIT_ID, FOLD_KEY, "the training process"},
    {"mode", UNIT_TEXT, FOLD_KEY, "train, eval or predict"},
    {"step", UNIT_ID, FOLD_KEY, "null outside the loop"},
    {"phase", UNIT_TEXT, FOLD_KEY, PHASES},
    FUNCTION_COLUMNS,
    FIGURE_COLUMNS,
    {"_start", UNIT_TIME, FOLD_KEY, ""},
};

static bool map_by_step(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    const bool *selected = selected_profiles(scope);
    TRY(selected);
    for (size_t i = 0; i < capture->profile_calls.count; i++) {
        const ProfileCall *call = &capture->profile_calls.items[i];
        const Profile *profile = &capture->profiles.items[call->profile];
        const Frame *frame = &capture->frames.items[call->frame];
        int64_t step;
        if (!selected[call->profile] || call->caller != NO_ROW) continue;
        TRY(step_of_profile(scope, profile, &step) &&
            table_add(rows, scope_rank(scope), scope_text(scope, profile->mode), integer(step),
                      scope_text(scope, profile->phase), FRAME_VALUES(scope, frame), FIGURE_VALUES(call),
                      scope_time(scope, profile->time.start)));
    }
    return true;
}

const View functions_by_step_view = {.name = "functions_by_step",
                                     .help = "the functions of each profiled step and phase",
                                     VIEW_COLUMNS(step_columns),
                                     .order = "rank _start -self_ns -total_ns function file line",
                                     .map = map_by_step,
                                     .empty = NEEDS_PROFILE};

static const Column caller_columns[] = {
    FUNCTION_COLUMNS,
    {"caller", UNIT_TEXT, FOLD_KEY, "the function that called it; the figures are of those calls"},
    {"caller_file", UNIT_TEXT, FOLD_KEY, "null for a built-in"},
    {"caller_line", UNIT_ID, FOLD_KEY, "where the caller starts"},
    FIGURE_COLUMNS,
};

static bool map_by_caller(Scope *scope, Table *rows) {
    const Capture *capture = scope->capture;
    const bool *selected = selected_profiles(scope);
    TRY(selected);
    for (size_t i = 0; i < capture->profile_calls.count; i++) {
        const ProfileCall *call = &capture->profile_calls.items[i];
        if (!selected[call->profile] || call->caller == NO_ROW) continue;
        const Frame *frame = &capture->frames.items[call->frame], *caller = &capture->frames.items[call->caller];
        TRY(table_add(rows, FRAME_VALUES(scope, frame), FRAME_VALUES(scope, caller), FIGURE_VALUES(call)));
    }
    return true;
}

const View functions_by_caller_view = {.name = "functions_by_caller",
                                       .help = "who calls each function of a Python profile",
                                       VIEW_COLUMNS(caller_columns),
                                       .order = "-total_ns -self_ns function file line caller caller_file caller_line",
                                       .map = map_by_caller,
                                       .empty = NEEDS_PROFILE};
