// InfiniBand, RoCE and EFA ports, whose traffic bypasses the network interfaces' counters.
#include "record/sampler.h"

#define ADAPTERS "/sys/class/infiniband"

typedef struct {
    const char *folder, *name;
    bool counts_bytes; // as EFA does; the others count words
} Port;

typedef VEC(Port) Ports;

enum { WORD_SIZE = 4 };

static bool add_port(SamplerContext *sampling, Ports *ports, const char *adapter, const char *number) {
    Port port = {.folder = text_format(&sampling->arena, ADAPTERS "/%s/ports/%s", adapter, number),
                 .name = text_format(&sampling->arena, "%s:%s", adapter, number)};
    TRY(port.folder && port.name);
    if (str_has(read_once(sampling, "%s/state", port.folder), "DOWN")) return true;
    port.counts_bytes = only_integer(read_once(sampling, "%s/counters/port_xmit_data", port.folder)) < 0;
    note_text(sampling, "hardware", port.name, str_trim(read_once(sampling, "%s/rate", port.folder)));
    return vec_push(&sampling->arena, ports, port);
}

static void find_ports(SamplerContext *sampling, void *state) {
    TextVec adapters = list_source(&sampling->arena, sampling, ADAPTERS);
    sampling->is_absent = adapters.count == 0;
    for (size_t i = 0; i < adapters.count; i++) {
        TextVec numbers = list_source(&sampling->arena, sampling, ADAPTERS "/%s/ports", adapters.items[i]);
        for (size_t j = 0; j < numbers.count; j++)
            if (!add_port(sampling, state, adapters.items[i], numbers.items[j])) return;
    }
}

static void log_traffic(SamplerContext *sampling, const Port *port, const char *metric, const char *words,
                        const char *bytes) {
    int64_t count = only_integer(read_kept(sampling, "%s/%s", port->folder, port->counts_bytes ? bytes : words));
    // The 32-bit counters of old adapters stick at their largest value.
    if (count != UINT32_MAX)
        log_rate(sampling, (SystemMetric){metric, "bytes/s", str(port->name)}, count,
                 port->counts_bytes ? 1 : WORD_SIZE);
}

static void sample(SamplerContext *sampling, void *state) {
    const Ports *ports = state;
    for (size_t i = 0; i < ports->count; i++) {
        log_traffic(sampling, &ports->items[i], "infiniband_send", "counters/port_xmit_data", "hw_counters/tx_bytes");
        log_traffic(sampling, &ports->items[i], "infiniband_receive", "counters/port_rcv_data", "hw_counters/rx_bytes");
    }
}

// A read may ask the adapter's firmware.
const Sampler infiniband_sampler = {"InfiniBand", SAMPLER_MAY_BLOCK | SAMPLER_SLOW | SAMPLER_HOST_WIDE, sizeof(Ports),
                                    find_ports, sample};
