#include "record/sampler.h"

enum { BYTES_RECEIVED = 0, BYTES_SENT = 8, FIELD_COUNT };

// By interface and never summed, since bonds and bridges repeat their members' traffic.
static void sample(SamplerContext *sampling, void *state) {
    (void)state;
    for (Str rest = read_kept(sampling, "/proc/net/dev"); rest.length;) {
        Str line = str_take(&rest, '\n'), name = str_trim(str_take(&line, ':'));
        if (str_is(name, "lo") || str_starts_any(name, "veth cali lxc")) continue;
        int64_t fields[FIELD_COUNT];
        read_integers(line, fields, FIELD_COUNT);
        if (fields[BYTES_RECEIVED] <= 0 && fields[BYTES_SENT] <= 0) continue;
        log_rate(sampling, (SystemMetric){"network_receive", "bytes/s", name}, fields[BYTES_RECEIVED], 1);
        log_rate(sampling, (SystemMetric){"network_send", "bytes/s", name}, fields[BYTES_SENT], 1);
    }
}

const Sampler network_sampler = {"network", SAMPLER_HOST_WIDE, .sample = sample};
