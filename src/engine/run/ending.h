#pragma once

#include "engine/run/run.h"
#include "model/results/report.h"

// Of a recorded run, sets the report's status and ending from those of its hosts and ranks. Only the last attempt
// counts, and of its failures the first, which the others follow from. It also warns if the recording
// was thinned, or stopped before the job did.
bool describe_job_ending(Run *run, Report *report, Error *error);
