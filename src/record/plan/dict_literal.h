#pragma once

#include "base/text.h"

#include <jansson.h>

// Reads a flat Python dict, such as {'StartStep': 5, "ProfilerName": "cprofile", }, into `object`. Nothing is
// evaluated: the values are numbers, strings with their escapes left in, and None. The error reads on from a key.
bool parse_dict_literal(Str text, json_t *object, Error *error);
