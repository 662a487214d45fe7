// GitHub's Markdown, for pull requests. Each returns false only when memory runs out; the caller checks the stream.
#pragma once

#include "model/results/report.h"
#include "render/words.h"

// Within a line, as plain text: it can start no markup, HTML, link or mention.
bool print_markdown_text(FILE *out, Str text);

bool print_table_markdown(FILE *out, const Table *table);
bool print_warnings_markdown(FILE *out, const TextVec *warnings);

bool print_report_markdown(FILE *out, const Report *report);
