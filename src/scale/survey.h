// Looks through a path for what other tools left of a study.
#pragma once

#include "base/text.h"

typedef struct {
    TextVec stores;    // of MLflow
    TextVec csv_files; // of itwinai
    bool has_own_runs;
} StudyInputs;

bool survey_path(Arena *arena, const char *path, StudyInputs *survey);
