// The jobs of a scaling study, whichever source told of them. Unknown figures are NAN. docs/scaling.md gives the rules.
#pragma once

#include "model/intervals.h"
#include "model/vocabulary.h"

#include <math.h>

enum { MOST_WORKERS = 1 << 24 };

typedef struct {
    double seconds;
    double samples; // over all workers
    bool is_warmup, is_profiled;
    int64_t steps; // 0 when not known
} Epoch;

// How the workers' time divides, in any one unit. A total of 0 means that it is not known.
typedef struct {
    double computation, communication, total;
} TimeSplit;

typedef struct {
    double watts;    // the mean power of each sampled GPU, summed
    double joules;   // between the first and the last sample of each
    int64_t workers; // that those GPUs served
    double utilization_sum, utilization_count;
} GpuUse;

// What a source has to say of a job, beyond its figures.
enum {
    JOB_IS_TRIAL = 1,
    JOB_HAS_HOST_GPU_METRICS = 2, // and none of its own
    JOB_HAS_NO_SAMPLE_TIMES = 4,
    JOB_HAS_OTHER_BUSY_GPUS = 8,
    JOB_HAS_PARTIAL_EPOCH = 16,
    JOB_IS_PROFILED = 32,
    JOB_STRATEGY_IS_GUESSED = 64,
    JOB_HAS_PROFILED_EPOCH = 128,
    JOB_HAS_INFERRED_EPOCH = 256,
};

#define NO_STRATEGY "non-distributed"

// One training, at one size.
typedef struct {
    const char *name, *strategy;
    int64_t workers;
    Status status;
    unsigned flags;
    VEC(Epoch) epochs;
    double worker_batch;
    GpuUse gpus;
    TimeSplit profiled; // estimated from tables of operators
    // The rest needs a timeline.
    TimeSplit measured;
    Epoch open_epoch;                  // its only one, if it has steps: other jobs may yet show that it is whole
    double step_seconds, step_samples; // of a steady step, over all workers
    double loop_budget[CAUSE_COUNT];   // of the whole loop, summed over ranks
    double step_budget[CAUSE_COUNT];   // of a steady step
} StudyJob;

#define STUDY_JOB(...) ((StudyJob){.worker_batch = NAN, .step_seconds = NAN, .step_samples = NAN, __VA_ARGS__})

// Owns all its text. A zeroed study is empty.
typedef struct {
    Arena arena;
    const char *experiment; // NULL unless it came from MLflow
    VEC(StudyJob) jobs;
    TextVec warnings;
} Study;

bool study_warn(Study *study, const char *format, ...) PRINTF_LIKE(2, 3);

static inline void add_split(TimeSplit *sum, TimeSplit part) {
    sum->computation += part.computation;
    sum->communication += part.communication;
    sum->total += part.total;
}

typedef struct {
    int64_t time; // within LATEST_TICK of 0
    int64_t step;
    double value;
} Datum;

#define LATEST_TICK (INT64_C(1) << 61)

typedef VEC(Datum) Data;

// Puts them in order of time, and drops repeats and values that are not from 0 to `most`. Returns how many were not.
size_t clean_data(Data *data, double most);

typedef struct {
    Data watts, percent;
} GpuLog;

// Adds one GPU's samples within `window`, or all of them for NULL. A tick of their clock lasts `tick` seconds. Returns
// whether they gave its power.
bool add_gpu_log(GpuUse *use, GpuLog *log, const Intervals *window, double tick);
