// A comparison as text, Markdown or JSON. Each returns false only when memory runs out; the caller checks the stream.
#pragma once

#include "model/results/comparison.h"
#include "render/words.h"

// These two show each table's largest changes. In text, warnings are the caller's to print.
bool print_comparison_text(FILE *out, const Comparison *comparison, Screen screen);
bool print_comparison_markdown(FILE *out, const Comparison *comparison);

bool print_comparison_json(FILE *out, const Comparison *comparison);
