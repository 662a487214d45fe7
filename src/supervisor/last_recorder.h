// Chooses which of a job's recorders gives the verdict, without reading any log.
#pragma once

#include "record/recording.h"

// For a recording that has finished. True for just one of the recorders that find no other still running.
bool is_last_recorder(Recording *recording);
