#include "render/comparisons.h"
#include "render/tables.h"

enum { SCHEMA_VERSION = 1 };

typedef struct {
    FILE *out;
    Arena arena;
    Buffer text;
    bool failed;
} Writer;

static void put(Writer *writer, const char *before, Value value) {
    writer->text.count = 0;
    writer->failed |= !add_json_value(&writer->arena, &writer->text, value, UNIT_ANY);
    fprintf(writer->out, "%s%s", before, buffer_str(&writer->text).data);
}

static void put_run(Writer *writer, const char *key, const ComparedRun *run) {
    fprintf(writer->out, ",\n\"%s\": ", key);
    put(writer, "{\"path\": ", word(run->path));
    put(writer, ", \"ranks\": ", integer(run->ranks));
    put(writer, ", \"steps\": ", integer(run->steps));
    put(writer, ", \"steps_left_out\": ", integer(run->steps_left_out));
    put(writer, ", \"step_ns\": ", real(run->step_ns));
    put(writer, ", \"samples_per_step\": ", real(run->samples_per_step));
    put(writer, ", \"time_ns\": ", real(run->time_ns));
    fputs("}", writer->out);
}

static void put_change(Writer *writer, Change change) {
    put(writer, ",\n\"change\": ", real(change.likely));
    if (isnan(change.low)) {
        fputs(", \"change_range\": null", writer->out);
    } else {
        put(writer, ", \"change_range\": [", real(change.low));
        put(writer, ", ", real(change.high));
        fputs("]", writer->out);
    }
    put(writer, ", \"confidence\": ", real(CHANGE_CONFIDENCE));
    put(writer, ", \"speedup\": ", real(1 / (1 + change.likely)));
}

bool print_comparison_json(FILE *out, const Comparison *comparison) {
    static const char *const verdicts[] = {"too_few_steps", "within_noise", "faster", "slower"};
    static const char *const tables[COMPARED_TABLES] = {"budget", "ops", "kernels", "memory"};
    Writer writer = {.out = out};
    put(&writer, "{\n\"schema_version\": ", integer(SCHEMA_VERSION));
    put(&writer, ",\n\"verdict\": ", word(verdicts[comparison->verdict]));
    put(&writer, ", \"per\": ", word(divisor_name(comparison->per)));
    put_change(&writer, comparison->change);
    put_run(&writer, "before", &comparison->runs[BEFORE]);
    put_run(&writer, "after", &comparison->runs[AFTER]);
    fputs(",\n\"warnings\": [", out);
    for (size_t i = 0; i < comparison->warnings.count; i++)
        put(&writer, i ? ", " : "", word(comparison->warnings.items[i]));
    fputs("]", out);
    for (size_t i = 0; i < COMPARED_TABLES; i++) {
        fprintf(out, ",\n\"%s\": ", tables[i]);
        writer.failed |= !print_table_json(out, &comparison->tables[i]);
    }
    fputs("}\n", out);
    arena_free(&writer.arena);
    return !writer.failed;
}
