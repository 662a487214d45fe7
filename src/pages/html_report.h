// The web UI as one file that opens offline: the page, then the answers that fit in a cap of 9 MB.
#pragma once

#include "pages/request.h"
#include "pages/scaling.h"

// `roots` are the paths that the user gave. The caller checks the stream.
bool print_html_report(FILE *out, Run *run, const Question *question, const Rulebook *rules, const TextVec *roots,
                       Error *error);

// With the Scaling page alone.
bool print_html_study(FILE *out, const Scalability *result);
