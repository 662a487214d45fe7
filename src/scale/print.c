#include "scale/print.h"

#include "render/json.h"
#include "render/markdown.h"
#include "render/tables.h"
#include "scale/sections.h"

static const char *heading_of(Arena *arena, const Scalability *result) {
    size_t jobs = result->study->jobs.count;
    const char *experiment = result->study->experiment;
    return text_format(arena, "Scaling of %zu job%s%s%s", jobs, jobs == 1 ? "" : "s",
                       experiment ? " in the experiment " : "", experiment ? experiment : "");
}

static const char *verdict_of(Arena *arena, const Scalability *result, size_t index) {
    return text_format(arena, "%s: %s", result->strategies.items[index].name, result->verdicts.items[index]);
}

static bool print_text(FILE *out, const Scalability *result, Sections *sections, Screen screen) {
    Arena *arena = &sections->arena;
    const char *bold = screen.colour ? "\033[1m" : "", *plain = screen.colour ? "\033[0m" : "";
    TRY(print_wrapped(out, screen, "1", "", heading_of(arena, result)));
    for (size_t i = 0; i < result->verdicts.count; i++)
        TRY(print_wrapped(out, screen, "", "  ", verdict_of(arena, result, i)));
    for (const Section *section = sections->items; section < sections->items + sections->count; section++) {
        fprintf(out, "\n%s%s%s (%s)\n", bold, section->title, plain, section->note);
        TRY(print_table_text(out, &section->table, 0, screen));
    }
    if (result->notes.count) fprintf(out, "\n%sNotes%s\n", bold, plain);
    for (size_t i = 0; i < result->notes.count; i++) TRY(print_wrapped(out, screen, "", "  ", result->notes.items[i]));
    return true;
}

bool print_scalability_text(FILE *out, const Scalability *result, Screen screen) {
    Sections sections;
    bool done = make_sections(result, &sections) && print_text(out, result, &sections, screen);
    sections_free(&sections);
    return done;
}

static bool print_line(FILE *out, const char *start, const char *text) {
    fputs(start, out);
    TRY(text && print_markdown_text(out, str(text)));
    fputs("\n", out);
    return true;
}

static bool print_markdown(FILE *out, const Scalability *result, Sections *sections) {
    TRY(print_line(out, "### ", heading_of(&sections->arena, result)));
    for (size_t i = 0; i < result->verdicts.count; i++)
        TRY(print_line(out, i ? "- " : "\n- ", verdict_of(&sections->arena, result, i)));
    for (const Section *section = sections->items; section < sections->items + sections->count; section++) {
        fprintf(out, "\n**%s** (%s)\n\n", section->title, section->note);
        TRY(print_table_markdown(out, &section->table));
    }
    for (size_t i = 0; i < result->notes.count; i++)
        TRY(print_line(out, i ? "- " : "\n**Notes**\n\n- ", result->notes.items[i]));
    return print_warnings_markdown(out, &result->study->warnings);
}

bool print_scalability_markdown(FILE *out, const Scalability *result) {
    Sections sections;
    bool done = make_sections(result, &sections) && print_markdown(out, result, &sections);
    sections_free(&sections);
    return done;
}

bool print_scalability_json(FILE *out, const Scalability *result) {
    Json json = readable_json(2);
    json_open(&json, NULL, '{');
    json_put(&json, "schema_version", integer(1));
    json_put(&json, "experiment", word(result->study->experiment));
    json_texts(&json, "warnings", &result->study->warnings);
    json_texts(&json, "notes", &result->notes);
    for (size_t i = 0; i < SCALE_TABLES; i++) json_rows(&json, scale_table_names[i], &result->tables[i], out);
    json_close(&json, '}');
    return json_print(&json, out);
}
