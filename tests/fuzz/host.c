// The targets whose input the recorder finds on its host: /proc and /sys, the environment and the job's command.
#include "fuzz.h"

#include "base/clock.h"
#include "base/files.h"
#include "base/mirror_paths.h"
#include "log/launch.h"
#include "record/job_identity.h"
#include "record/sampler.h"
#include "record/visible_devices.h"
#include "redact/command.h"
#include "redact/message.h"
#include "redact/source.h"

#include <unistd.h>

// Those that read files. The others ask a driver or git.
extern const Sampler cpu_sampler, memory_sampler, disk_sampler, network_sampler, job_sampler, cgroup_sampler,
    memory_kills_sampler, pressure_sampler, rapl_sampler, amd_sampler, infiniband_sampler, hardware_sampler;

static void sample_twice(const Sampler *sampler, const SampledJob *subject) {
    atomic_int last_series = 0;
    atomic_bool is_stopping = false;
    SamplerContext sampling = {.subject = subject,
                               .last_series = &last_series,
                               .is_stopping = &is_stopping,
                               .now = SECOND,
                               .is_slow_round = true};
    void *state = arena_alloc(&sampling.arena, 1, sampler->state_size + 1);
    REQUIRE(state);
    if (sampler->open) sampler->open(&sampling, state);
    for (; sampler->sample && sampling.now <= 2 * SECOND; sampling.now += SECOND) sampler->sample(&sampling, state);
    if (sampler->close) sampler->close(state);
    sampler_context_free(&sampling);
}

// The job is process 7.
void fuzz_system_files(Attempt *attempt) {
    static const Sampler *const samplers[] = {&cpu_sampler,  &memory_sampler, &disk_sampler,         &network_sampler,
                                              &job_sampler,  &cgroup_sampler, &memory_kills_sampler, &pressure_sampler,
                                              &rapl_sampler, &amd_sampler,    &infiniband_sampler,   &hardware_sampler};
    const char *no_variables = NULL, *run_folder = path_join(&attempt->arena, attempt->folder, "run");
    SampledJob subject = {
        .job = 7, .run_folder = run_folder, .root = attempt->folder, .environment = {&no_variables, 1}};
    REQUIRE(make_folders(path_join(&attempt->arena, run_folder, HOSTS_FOLDER)));
    REQUIRE(subject.log = log_open(run_folder, HOSTS_FOLDER, &(Manifest){.role = "host"}));
    unpack_files(attempt, NULL);
    for (size_t i = 0; i < COUNT_OF(samplers); i++) sample_twice(samplers[i], &subject);
    REQUIRE(log_close(subject.log));
}

// Each line is a variable, and also a word of the command.
void fuzz_environment(Attempt *attempt) {
    Arena *arena = &attempt->arena;
    VEC(char *) lines = {0};
    Buffer shown = {0};
    for (Str rest = attempt->input; rest.length;) {
        Str line = str_take(&rest, '\n');
        REQUIRE(vec_push(arena, &lines, text_copy(arena, line)) && add_stored_command(arena, &shown, line, "") &&
                add_exception_message(arena, &shown, line, lines.count % 2, TEXT_FILTERED) &&
                add_recompile_reason(arena, &shown, line, TEXT_FILTERED) && add_source(arena, &shown, line, TEXT_KEPT));
    }
    if (!lines.count) return;
    REQUIRE(vec_push(arena, &lines, NULL));
    REQUIRE(add_command(arena, &shown, (const char *const *)lines.items, "", TEXT_FILTERED) &&
            add_source(arena, &shown, attempt->input, TEXT_FILTERED) &&
            add_stored_lines(arena, &shown, attempt->input, 2, 200));
    char **own = environ;
    environ = lines.items;
    Launch launch = launch_from_environment();
    identify_job(lines.items);
    place_among_visible(getenv("CUDA_VISIBLE_DEVICES"), 1, 4, "GPU-0123abcd");
    const char *with_uris = shown_text(arena, text_copy(arena, attempt->input));
    environ = own;
    REQUIRE(strlen(with_uris) <= attempt->input.length);
    REQUIRE(launch.world_size == UNKNOWN || launch.rank < launch.world_size);
}
