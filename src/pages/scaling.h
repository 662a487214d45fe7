// The Scaling page's answer, which is about a whole study and not one run.
#pragma once

#include "render/json.h"
#include "scale/scalability.h"

// Writes one object.
bool put_scaling(Json *json, const Scalability *result);
bool answer_scaling(Json *json, Study *study, const ScaleOptions *options);
