// The thread that answers requests from the run folder and leaves evidence of a stall. It works while the job is stuck.
#include "log/control.h"
#include "base/json/writer.h"

#include "annotate/agent_api.h"
#include "annotate/control_api.h"
#include "annotate/position.h"
#include "annotate/thread_stacks.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/int_map.h"
#include "base/json/tokens.h"
#include "base/numbers.h"
#include "base/threads.h"
#include "log/quota.h"

#include <inttypes.h>
#include <unistd.h>

#define LOOK_PERIOD (250 * MILLISECOND)
// `capture` follows its question with a request, and the sooner that is seen, the sooner its window can start.
#define ALERT_PERIOD (25 * MILLISECOND)
#define ALERT_TIME (3 * SECOND)
#define STALL_IN_LOOP (10 * SECOND)
#define STALL_BEFORE_LOOP (60 * SECOND)

enum { STALL_STEPS = 10, KEPT_STALLS = 16 };

typedef struct {
    Arena arena;
    const char *run_folder, *name;
    IntMap seen; // by the hash of a request's name
    int64_t alert_until;

    int64_t step, step_at, step_ns; // the last that was seen, when, and how long each has lately taken
    unsigned activity, stalls;
    int64_t active_at, next_dump_after;
} Watch;

static struct {
    StepState state;
    Alarm alarm;
    pthread_t thread;
    pid_t owner; // a forked child has none of this
    Watch *watch;
} control = {.state.step = -1};

StepState *stepscope_private_step_state(void) { return &control.state; }

bool stepscope_private_has_room(const char *run_folder) {
    int64_t limit = quota_of(run_folder).limit;
    return limit == 0 || measure_run_folder(run_folder).bytes < limit / 4 * 3;
}

static bool answer(Arena *arena, const Watch *watch, const char *subfolder, const char *name, const Buffer *text) {
    const char *folder = path_join(arena, watch->run_folder, subfolder);
    const char *path = folder && name ? text_format(arena, "%s/%s.%s", folder, watch->name, name) : NULL;
    // Never the run folder itself: one that was deleted stays so.
    return path && is_folder(watch->run_folder) && make_folders(folder) && publish_file(path, buffer_str(text), true);
}

static bool tell_step(Arena *arena, const Watch *watch, const char *request) {
    Json json = readable_json(0);
    json_open(&json, NULL, '{');
    json_put_integer(&json, "step", control.state.step);
    json_put_integer(&json, "step_ns", watch->step_ns);
    json_close(&json, '}');
    bool done = json_finish(&json).length &&
                answer(arena, watch, ANSWERS_FOLDER, text_format(arena, "%s.json", request), &json.text);
    arena_free(&json.arena);
    return done;
}

// A line of JSON, and then the stacks.
static bool dump_stacks(Arena *arena, const Watch *watch, const char *reason, const char *name) {
    int64_t now = monotonic_ns(), step = control.state.step;
    OpenPhase open = position_open_phase();
    Buffer stacks = {0};
    bool is_gil_held = false;
    TRY(name && take_thread_stacks(arena, &stacks, &is_gil_held));
    char thread[24];
    snprintf(thread, sizeof thread, "0x%016lx", position_thread());
    Json json = readable_json(0);
    json_open(&json, NULL, '{');
    json_put_text(&json, "reason", str(reason));
    json_put_integer(&json, "time_ns", now);
    json_put_integer(&json, "quiet_ns", now - watch->active_at);
    json_put_integer(&json, "step", step);
    json_put_text(&json, "thread", str(thread));
    json_flag(&json, "gil_held", is_gil_held);
    json_put_integer(&json, "phase", open.phase);
    json_put_text(&json, "name", str(open.name));
    json_close(&json, '}');
    bool done = json_finish(&json).length && buffer_add(&json.arena, &json.text, buffer_str(&stacks)) &&
                answer(arena, watch, STACKS_FOLDER, text_format(arena, "%s.txt", name), &json.text);
    arena_free(&json.arena);
    return done;
}

static void note_progress(Watch *watch, int64_t now) {
    int64_t step = control.state.step;
    unsigned activity = position_activity();
    if (step != watch->step || activity != watch->activity) {
        watch->active_at = now;
        watch->next_dump_after = 0;
    }
    watch->activity = activity;
    if (step == watch->step) return;
    if (step > watch->step && watch->step > 0) {
        // A pause must not make the steps seem long, so the figure rises slowly and falls at once.
        int64_t each = (now - watch->step_at) / (step - watch->step);
        watch->step_ns = watch->step_ns ? min_i64(each, 2 * watch->step_ns) : each;
    }
    watch->step = step;
    watch->step_at = now;
}

// A stall that goes on is dumped again, ever more rarely. The latest dumps are the ones that are kept.
static void notice_stall(Arena *arena, Watch *watch, int64_t now) {
    int64_t quiet = now - watch->active_at, allowed = control.state.stall_ns;
    if (!allowed) allowed = watch->step < 0 ? STALL_BEFORE_LOOP : max_i64(STALL_IN_LOOP, STALL_STEPS * watch->step_ns);
    if (quiet < max_i64(allowed, watch->next_dump_after)) return;
    watch->next_dump_after = 4 * quiet;
    dump_stacks(arena, watch, "stall", text_format(arena, STALL_PREFIX "%u", watch->stalls++ % KEPT_STALLS));
}

// What is there at the start is no news, as the agent then looks for itself.
static void read_requests(Arena *arena, Watch *watch, bool is_start) {
    const char *folder = path_join(arena, watch->run_folder, CONTROL_FOLDER);
    TextVec names = {0};
    if (folder) list_folder(arena, folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        Str name = str(names.items[i]);
        int64_t key = (int64_t)hash_bytes(name.data, name.length);
        bool is_news = str_starts_any(name, PLAN_PREFIX " " CAPTURE_PREFIX);
        if (is_start && !is_news) continue;
        if (int_map_get(&watch->seen, key) != NO_ROW || !int_map_put(&watch->arena, &watch->seen, key, 0)) continue;
        if (is_news && !is_start) control.state.has_news = 1;
        if (str_starts(name, STACKS_PREFIX)) dump_stacks(arena, watch, "request", name.data);
        if (str_starts(name, WHERE_PREFIX) && tell_step(arena, watch, name.data))
            watch->alert_until = monotonic_ns() + ALERT_TIME;
    }
}

static void *watch_until_stopped(void *context) {
    Watch *watch = context;
    for (int64_t now = monotonic_ns();;) {
        int64_t due = now + (now < watch->alert_until ? ALERT_PERIOD : LOOK_PERIOD);
        if (!alarm_sleep_until(&control.alarm, due)) return NULL;
        now = monotonic_ns();
        // If this thread overslept too, the whole process was suspended, which is no stall.
        if (now - due > 2 * SECOND) watch->active_at += now - due;
        Arena arena = {0};
        note_progress(watch, now);
        read_requests(&arena, watch, false);
        notice_stall(&arena, watch, now);
        arena_free(&arena);
        now = monotonic_ns();
    }
}

static void free_watch(Watch *watch) {
    arena_free(&watch->arena);
    free(watch);
}

bool stepscope_private_start_control(const char *run_folder) {
    Watch *watch = control.owner == getpid() ? NULL : malloc(sizeof *watch);
    TRY(watch);
    *watch = (Watch){.step = -1, .active_at = monotonic_ns()};
    watch->run_folder = text_copy(&watch->arena, str(run_folder));
    watch->name = text_copy(&watch->arena, str(stepscope_private_log_name()));
    control.state.step = -1;
    control.state.has_news = control.state.stall_ns = 0;
    alarm_init(&control.alarm);
    thread_stacks_open();
    if (watch->run_folder) read_requests(&watch->arena, watch, true);
    if (!watch->run_folder || !watch->name || !start_quiet_thread(&control.thread, watch_until_stopped, watch)) {
        free_watch(watch);
        return false;
    }
    control.watch = watch;
    control.owner = getpid();
    return true;
}

void stepscope_private_stop_control(void) {
    if (control.owner != getpid()) return;
    alarm_stop(&control.alarm);
    thread_stacks_close();
    // A thread that is stuck on the file system keeps all this, and no other is started.
    if (!join_or_detach(control.thread, SECOND)) return;
    free_watch(control.watch);
    control.owner = 0;
}
