#include "base/clock.h"
#include "render/reports.h"
#include "render/tables.h"

#include <inttypes.h>

enum { SCHEMA_VERSION = 1 };

// A failure is remembered, so that the document reads from top to bottom.
typedef struct {
    Arena arena;
    Buffer text;
    bool failed;
} Writer;

static void put(Writer *writer, const char *text) {
    writer->failed |= !buffer_add(&writer->arena, &writer->text, str(text));
}

static void put_value(Writer *writer, const char *before, Value value) {
    put(writer, before);
    writer->failed |= !add_json_value(&writer->arena, &writer->text, value, UNIT_ANY);
}

static void put_origin(Writer *writer, int64_t origin) {
    char date[64] = "", whole[96];
    time_t seconds = origin / SECOND;
    struct tm parts;
    bool is_known =
        origin >= 0 && gmtime_r(&seconds, &parts) && strftime(date, sizeof date, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(whole, sizeof whole, "%s.%09" PRId64 "Z", date, origin % SECOND);
    put_value(writer, "\"origin\": ", is_known ? word(whole) : NO_VALUE);
}

static Value rounded(double value) { return real(round(value * 1000) / 1000); }

static void put_location(Writer *writer, const Location *location) {
    if (location->file) {
        put_value(writer, "{\"file\": ", word(location->file));
        put_value(writer, ", \"line\": ", integer(location->line));
        put_value(writer, ", \"function\": ", word(location->function));
    }
    put(writer, location->file ? "}" : "null");
}

static void put_speedup(Writer *writer, const char *before, const char *name, const Speedup *speedup) {
    Buffer *text = &writer->text;
    writer->failed |= !buffer_format(&writer->arena, text, "%s\"%s\": ", before, name);
    put_value(writer, "", rounded(speedup->likely));
    writer->failed |= !buffer_format(&writer->arena, text, ", \"%s_range\": ", name);
    if (!isnan(speedup->likely)) {
        put_value(writer, "[", rounded(speedup->low));
        put_value(writer, ", ", rounded(speedup->high));
    }
    put(writer, isnan(speedup->likely) ? "null" : "]");
    writer->failed |= !buffer_format(&writer->arena, text, ", \"%s_basis\": ", name);
    put_value(writer, "", isnan(speedup->likely) ? NO_VALUE : word(gain_basis_name(speedup->basis)));
}

static void put_blind_spots(Writer *writer, const Report *report) {
    put_value(writer, ",\n  \"verdict\": ", word(report_verdict_name(report_verdict(report))));
    put(writer, ",\n  \"blind_spots\": [");
    for (size_t i = 0; i < report->blind_spots.count; i++) {
        const BlindSpot *spot = &report->blind_spots.items[i];
        put_value(writer, i ? ",\n    {\"what\": " : "\n    {\"what\": ", word(spot->what));
        put_value(writer, ", \"share\": ", real(spot->share));
        put_value(writer, ",\n     \"how\": ", word(spot->how));
        put(writer, "}");
    }
    put(writer, report->blind_spots.count ? "\n  ]" : "]");
}

static void put_finding(Writer *writer, const Finding *finding) {
    put_value(writer, "\n    {\"rule\": ", word(finding->rule));
    put_value(writer, ", \"cause\": ", word(finding->cause));
    put_value(writer, ", \"severity\": ", word(severity_name(finding->severity)));
    put_value(writer, ", \"view\": ", word(finding->view));
    put_value(writer, ",\n     \"summary\": ", word(finding->summary));
    put(writer, ",\n     \"evidence\": {");
    for (size_t i = 0; i < COUNT_OF(finding->evidence) && finding->evidence[i].name; i++) {
        put_value(writer, i ? ", " : "", word(finding->evidence[i].name));
        put_value(writer, ": ", finding->evidence[i].value);
    }
    put(writer, "},\n     \"location\": ");
    put_location(writer, &finding->location);
    put_value(writer, ", \"rank\": ", integer(finding->rank));
    const char *fix = !finding->action
                          ? NULL
                          : text_format(&writer->arena, "%s%s%s.", finding->action, finding->reason ? ": " : "",
                                        finding->reason ? finding->reason : "");
    writer->failed |= finding->action && !fix;
    put_value(writer, ",\n     \"fix\": ", word(fix));
    put_speedup(writer, ",\n     ", "speedup", &finding->speedup);
    put(writer, finding->changes_numerics ? ", \"changes_numerics\": true}" : ", \"changes_numerics\": false}");
}

static void put_ending(Writer *writer, const JobEnding *ending) {
    put(writer, ending->kind ? ",\n          \"ending\": {" : ", \"ending\": null");
    if (!ending->kind) return;
    put_value(writer, "\"kind\": ", word(ending->kind));
    put_value(writer, ", \"summary\": ", word(ending->summary));
    put_value(writer, ",\n                     \"rank\": ", integer(ending->rank));
    put_value(writer, ", \"exit_status\": ", integer(ending->exit_status));
    put_value(writer, ", \"signal\": ", integer(ending->signal));
    put_value(writer, ", \"exception\": ", word(ending->exception));
    put_value(writer, ", \"message\": ", word(ending->message));
    put(writer, ", \"location\": ");
    put_location(writer, &ending->location);
    put_value(writer, ",\n                     \"memory_used_bytes\": ", integer(ending->memory_used));
    put_value(writer, ", \"memory_reserved_bytes\": ", integer(ending->memory_reserved));
    put_value(writer, ", \"memory_limit_bytes\": ", integer(ending->memory_limit));
    put(writer, "}");
}

static void put_job(Writer *writer, const Report *report) {
    put(writer, ",\n  \"job\": {");
    put_origin(writer, report->origin);
    put_value(writer, ", \"ranks\": ", integer(report->ranks));
    put_value(writer, ", \"status\": ", word(status_name(report->status)));
    put_value(writer, ", \"steps\": ", integer(report->steps));
    put_ending(writer, &report->ending);
    put_value(writer, ",\n          \"initialization_ns\": ", integer(report->initialization_ns));
    put_value(writer, ", \"warmup_ns\": ", report->steps ? integer(report->warmup_ns) : NO_VALUE);
    put_value(writer, ", \"training_ns\": ", integer(report->training_ns));
    put_value(writer, ", \"finalization_ns\": ", integer(report->finalization_ns));
    put_value(writer, ",\n          \"samples_per_s\": ", real(report->samples_per_s));
    put_value(writer, ", \"tokens_per_s\": ", real(report->tokens_per_s));
    put_value(writer, ", \"mfu\": ", real(report->mfu));
    put(writer, "}");
}

static void put_report(Writer *writer, const Report *report) {
    put_value(writer, "{\n  \"schema_version\": ", integer(SCHEMA_VERSION));
    put(writer, ",\n  \"sources\": [");
    for (size_t i = 0; i < report->sources.count; i++) {
        put_value(writer, i ? ",\n              {\"path\": " : "{\"path\": ", word(report->sources.items[i].path));
        put_value(writer, ", \"format\": ", word(report->sources.items[i].format));
        put(writer, "}");
    }
    put(writer, "],\n  \"warnings\": [");
    for (size_t i = 0; i < report->warnings.count; i++)
        put_value(writer, i ? ",\n               " : "", word(report->warnings.items[i]));
    put(writer, "]");
    put_blind_spots(writer, report);
    put_job(writer, report);
    put_value(writer, ",\n  \"budget_basis\": ", word(report->basis));
    put(writer, ",\n  \"budget\": {");
    Cause causes[CAUSE_COUNT];
    for (size_t i = 0, count = causes_by_time(report, causes); i < count; i++) {
        put_value(writer, i ? ", " : "", word(cause_name(causes[i])));
        put_value(writer, ": ", real((double)report->budget[causes[i]] / budget_total(report)));
    }
    put_speedup(writer, "},\n  ", "combined_speedup", &report->combined);
    put(writer, ",\n  \"findings\": [");
    for (size_t i = 0; i < report->findings.count; i++) {
        put(writer, i ? "," : "");
        put_finding(writer, &report->findings.items[i]);
    }
    put(writer, report->findings.count ? "\n  ]\n}\n" : "]\n}\n");
}

bool print_report_json(FILE *out, const Report *report) {
    Writer writer = {0};
    put_report(&writer, report);
    if (!writer.failed) fwrite(writer.text.items, 1, writer.text.count, out);
    arena_free(&writer.arena);
    return !writer.failed;
}

const char *finding_as_json(Arena *arena, const Finding *finding) {
    Writer writer = {0};
    put_finding(&writer, finding);
    const char *text = writer.failed ? NULL : text_copy(arena, buffer_str(&writer.text));
    arena_free(&writer.arena);
    return text;
}
