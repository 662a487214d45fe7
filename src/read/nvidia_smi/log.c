#include "read/nvidia_smi/log.h"

#include <math.h>

bool log_add_row(SmiLog *log, LogRow row) {
    row.first_cell = log->cells.count;
    return vec_push(log->arena, &log->rows, row);
}

static bool has_metric(const SmiLog *log, const char *metric) {
    for (size_t i = vec_last(&log->rows).first_cell; i < log->cells.count; i++)
        if (!strcmp(log->cells.items[i].field->metric, metric)) return true;
    return false;
}

bool log_add_value(SmiLog *log, const SmiField *field, Str text) {
    for (; field && !smi_lacks_value(text); field = smi_next_field(field)) {
        double value = smi_value(field, text);
        if (isnan(value)) {
            if (log->odd_values++ == 0) log->first_odd_line = log->csv.line;
            break;
        }
        if (!has_metric(log, field->metric)) TRY(vec_push(log->arena, &log->cells, (Cell){field, value}));
    }
    return true;
}

bool log_skip_line(SmiLog *log, const char *fault) {
    return log->broken_rows++ || (log->first_fault = text_format(log->arena, "line %zu %s", log->csv.line, fault));
}
