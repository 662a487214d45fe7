// Each returns false only when memory runs out; the caller checks the stream.
#pragma once

#include "render/words.h"
#include "scale/scalability.h"

bool print_scalability_text(FILE *out, const Scalability *result, Screen screen);
bool print_scalability_markdown(FILE *out, const Scalability *result);
bool print_scalability_json(FILE *out, const Scalability *result);
