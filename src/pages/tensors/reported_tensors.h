// Which charts of layers and tensors an HTML report holds. They are made together, so the capture is loaded once.
#pragma once

#include "pages/request.h"

typedef struct {
    Str findings; // a JSON list; the tensors that they name come first
    size_t room;  // in bytes
    bool (*keep)(void *context, const char *name, const PageParameter *key, Str answer);
    void *context;
} ReportedTensors;

// The request's context is a ReportedTensors.
bool answer_reported_tensors(PageRequest *request, Error *error);
