// Makes a study's job from a recorded run or from traces.
#pragma once

#include "engine/query/query.h"
#include "model/results/study.h"

// `strategy`, which may be NULL, names it unless the recording does.
bool add_recorded_job(Study *study, Run *run, const Question *question, const char *strategy, Error *error);

// A job of one worker seldom shows its strategy. If the jobs from `first` on have only one, it is that one's baseline.
void adopt_lone_workers(Study *study, size_t first);

// From the hosts' samples within `training`, which is on the run's clock.
bool measure_gpus(Run *run, const Selection *selection, const Intervals *training, StudyJob *job, Error *error);

// Of the jobs from `first` on: an open epoch is whole if another job went over as many samples in a different number of
// steps, which no common limit on steps would do.
bool close_open_epochs(Study *study, size_t first);
