#include "pages/scaling.h"

#include "pages/request.h"
#include "scale/sections.h"

enum { MOST_ROWS = 2000 };

static void put_named_table(Json *json, const char *key, const Table *table) {
    json_open(json, key, '{');
    put_table(json, table, NULL, MOST_ROWS);
    json_close(json, '}');
}

bool put_scaling(Json *json, const Scalability *result) {
    Sections sections;
    bool done = make_sections(result, &sections);
    json_open(json, NULL, '{');
    json_put(json, "experiment", word(result->study->experiment));
    json_texts(json, "warnings", &result->study->warnings);
    json_texts(json, "notes", &result->notes);
    for (size_t i = 0; i < SCALE_TABLES; i++)
        if (i != JOBS && i != RECOMMENDATIONS) put_named_table(json, scale_table_names[i], &result->tables[i]);
    json_open(json, "sections", '[');
    for (const Section *section = sections.items; section < sections.items + sections.count; section++) {
        json_open(json, NULL, '{');
        json_put(json, "title", word(section->title));
        json_put(json, "note", word(section->note));
        put_named_table(json, "table", &section->table);
        json_close(json, '}');
    }
    json_close(json, ']');
    json_close(json, '}');
    sections_free(&sections);
    return done && !json->failed;
}

bool answer_scaling(Json *json, Study *study, const ScaleOptions *options) {
    Scalability result;
    bool done = assess_study(study, options, &result) && put_scaling(json, &result);
    scalability_free(&result);
    return done;
}
