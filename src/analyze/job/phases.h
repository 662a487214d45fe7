// Which phase of the job a moment lies in, for the readings of hosts and devices.
#pragma once

#include "analyze/core/view.h"

// In the order in which a job goes through them.
typedef enum { JOB_INITIALIZATION, JOB_TRAIN, JOB_EVAL, JOB_FINALIZATION, JOB_PHASE_UNKNOWN } JobPhase;

enum { JOB_PHASE_COUNT = JOB_PHASE_UNKNOWN + 1 };

// One capture of a rank, on the run's clock. It holds no pointer into the capture.
struct RankPhases {
    const char *host; // NULL when unknown
    const char *gpus; // the UUIDs of those that it uses, parted by spaces; NULL when unknown
    Interval loop;    // empty when there are no steps
    int64_t warmup_end;
    Intervals evaluation;
    bool shows_start, shows_end; // of the job: what lies outside a mere window may be training too
};

bool find_phases(Arena *arena, Analysis *analysis, const char *host, RankPhases *phases);

// The phases as one capture sees them, on the run's clock.
typedef struct {
    Intervals loops, evaluation;
    int64_t warmup_end; // of the first to start
    bool shows_start, shows_end;
} JobPhaseTimes;

// A rank goes by its own loop, and a host by those of its ranks, or of all ranks if it has none.
bool scope_phases(Scope *scope, JobPhaseTimes *phases);

// `time` is on the capture's clock.
JobPhase phase_at(const Scope *scope, const JobPhaseTimes *phases, int64_t time);

// Whether a host's series is of a GPU that one of the job's ranks uses: 1, 0 or UNKNOWN. NULL when memory runs out.
const int64_t *find_own_gpus(Scope *scope);

// NULL for JOB_PHASE_UNKNOWN.
const char *phase_name(JobPhase phase);

// The values of the selected readings, for each series and then for each phase. Without `by_phase`, all phases are
// unknown. NULL when memory runs out.
RealVec *sort_out_readings(Scope *scope, bool by_phase);

static inline bool is_core(const Capture *capture, const Series *series) {
    return str_starts(capture_text(capture, series->device), "cpu");
}

#define PHASE_HELP "initialization, train, eval or finalization; null where the source does not show which"
#define NEEDS_SYSTEM_METRICS "System metrics need `stepscope record`, or a log of nvidia-smi."
