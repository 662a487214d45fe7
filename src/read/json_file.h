// Reads a small JSON document, such as a manifest.
#pragma once

#include "base/text.h"

#include <jansson.h>

// Fails only when memory runs out. For a file that is absent or unusable, `document` is NULL and `cause` says why.
bool load_json_file(const char *path, json_t **document, Error *cause);
