// System readings as SageMaker's records.
#include "compat/smdebug/visit.h"
#include "read/sagemaker/metrics.h"

// How the readings of one moment become one record, for what SageMaker gives of the whole host.
typedef enum { LEFT_OUT, AS_IT_IS, SUMMED, LARGEST, MEMORY_USED, MEMORY_AVAILABLE } Aggregation;

typedef struct SmdebugSeries {
    Aggregation aggregation;
    Str type, name, dimension;
    struct SmdebugSeries *total; // the first series with these names, which holds the moment's value
    double value;
    int64_t time; // of that value, while it is not yet written
} SmdebugSeries;

static SmdebugSeries name_as_read(Str metric, Str device) {
    const KnownMetric *known = metric_of_model(metric);
    if (known && known->is_of_device) return (SmdebugSeries){AS_IT_IS, str(known->type), device, str(known->source)};
    if (known) return (SmdebugSeries){AS_IT_IS, str(known->type), str(known->source), device};
    Str type = str_starts_any(device, "cpu gpu") ? (Str){device.data, strlen("cpu")} : STR("other");
    return device.length ? (SmdebugSeries){AS_IT_IS, type, device, metric}
                         : (SmdebugSeries){AS_IT_IS, type, metric, device};
}

static SmdebugSeries name_as_recorded(Str metric, Str device) {
    if (str_is_any(metric, "memory_used memory_available")) {
        SmdebugSeries naming = name_as_read(STR("memory_utilization"), STR(""));
        naming.aggregation = str_is(metric, "memory_used") ? MEMORY_USED : MEMORY_AVAILABLE;
        return naming;
    }
    // The mean of the cores would count as one more core.
    if (!metric_of_model(metric) || (str_is(metric, "cpu_utilization") && !device.length))
        return (SmdebugSeries){LEFT_OUT};
    bool is_disk = str_starts(metric, "disk"), is_network = str_starts(metric, "network");
    SmdebugSeries naming = name_as_read(metric, is_disk                        ? STR("")
                                                : is_network                   ? STR("Algorithm")
                                                : str_is(metric, "cpu_iowait") ? STR("cpu")
                                                                               : device);
    // Bonds and bridges repeat their members' traffic.
    naming.aggregation = is_disk ? SUMMED : is_network ? LARGEST : AS_IT_IS;
    return naming;
}

static SmdebugSeries *name_series(const Visit *visit) {
    const Capture *capture = visit->capture;
    SmdebugSeries *namings = arena_new(visit->arena, SmdebugSeries, capture->series.count);
    for (size_t i = 0; namings && i < capture->series.count; i++) {
        const Series *series = &capture->series.items[i];
        SmdebugSeries *naming = &namings[i];
        *naming = (visit->is_sagemaker ? name_as_read : name_as_recorded)(capture_text(capture, series->metric),
                                                                          capture_text(capture, series->device));
        naming->time = UNKNOWN;
        if (naming->aggregation <= AS_IT_IS) continue;
        naming->total = namings;
        while (!naming->total->total || !str_equal(naming->total->name, naming->name)) naming->total++;
    }
    return namings;
}

static bool add_record(const Visit *visit, const SmdebugSeries *naming, int64_t date, double value) {
    return table_add(&visit->call->table, integer(date), real(value), text(naming->name), text(naming->dimension),
                     text(host_name(visit->member)), text(naming->type));
}

// A sampler stamps all its readings with one time, so those of a moment are adjacent. Returns one past them.
static const Reading *merge_moment(const Capture *capture, SmdebugSeries *namings, const Reading *first,
                                   double *available) {
    const Reading *reading = first;
    for (; reading <= &vec_last(&capture->readings) && reading->time == first->time; reading++) {
        const SmdebugSeries *naming = &namings[reading->series];
        SmdebugSeries *total = naming->total;
        if (naming->aggregation == MEMORY_AVAILABLE) *available = reading->value;
        if (!total || naming->aggregation == MEMORY_AVAILABLE) continue;
        total->value = total->time != first->time       ? reading->value
                       : naming->aggregation == LARGEST ? fmax(total->value, reading->value)
                                                        : total->value + reading->value;
        total->time = first->time;
    }
    return reading;
}

static bool add_readings(Visit *visit) {
    const Capture *capture = visit->capture;
    SmdebugSeries *namings = name_series(visit);
    TRY(namings);
    if (capture->readings.count == 0) return true;
    for (const Reading *reading = capture->readings.items; reading <= &vec_last(&capture->readings);) {
        int64_t date = date_of(visit, reading->time);
        double available = NAN;
        for (const Reading *end = merge_moment(capture, namings, reading, &available); reading < end; reading++) {
            const SmdebugSeries *naming = &namings[reading->series];
            SmdebugSeries *total = naming->total;
            if (!interval_holds(visit->window, date)) continue;
            if (naming->aggregation == AS_IT_IS) TRY(add_record(visit, naming, date, reading->value));
            if (!total || total->time != reading->time) continue;
            total->time = UNKNOWN;
            double value =
                total->aggregation >= MEMORY_USED ? 100 * total->value / (total->value + available) : total->value;
            if (isfinite(value)) TRY(add_record(visit, total, date, value));
        }
    }
    return true;
}

LIBRARY_CALL(smdebug_system) {
    static const Column columns[] = {{"time_ns", UNIT_TIME},   {"value", UNIT_REAL},   {"name", UNIT_TEXT},
                                     {"dimension", UNIT_TEXT}, {"node_id", UNIT_TEXT}, {"type", UNIT_TEXT}};
    table_init(&call->table, columns, COUNT_OF(columns));
    return visit_captures(call, VISIT_HOSTS, add_readings, NULL, error);
}
