// The first map: reads each part of a run, and keeps only the little that the reduce across ranks needs.
#pragma once

#include "engine/run/run.h"
#include "model/tables/packing.h"

typedef struct {
    Arena arena;
    const char *failure; // why the part cannot be read; the rest then means nothing
    TextVec warnings;
    Interval marked_steps; // the numbers of a trace's first step and of the one after its last
    SpillRange arrivals;
} Summary;

// Fills the part, facts, host and rank of a member for each of the run's parts, and a summary for each.
bool survey_run(Run *run, Member *members, Summary *summaries, Error *error);

// The same for one member, as a task of a cluster does it.
bool survey_and_pack(Run *run, Member *member, Packer *reply);
