// The energy of each CPU package and of its memory. Since Linux 5.10 only root may read it.
#include "record/sampler.h"

#define ZONES "/sys/class/powercap"

typedef struct {
    const char *folder, *name;
    int64_t range, last, total; // microjoules
} Zone;

typedef VEC(Zone) Zones;

// Cores lie inside their package, `psys` holds all packages, and the MMIO zones repeat them.
static void find_zones(SamplerContext *sampling, void *state) {
    Zones *zones = state;
    TextVec folders = list_source(&sampling->arena, sampling, ZONES);
    for (size_t i = 0; i < folders.count; i++) {
        Zone zone = {.folder = folders.items[i], .last = UNKNOWN};
        Str numbers = str(zone.folder);
        if (!str_is(str_take(&numbers, ':'), "intel-rapl")) continue;
        Str name = str_trim(read_once(sampling, ZONES "/%s/name", zone.folder)), package = str_take(&numbers, ':');
        if (!str_starts_any(name, "package- dram")) continue;
        zone.name =
            text_format(&sampling->arena, "%s%.*s", str_is(name, "dram") ? "dram" : "package", STR_ARGS(package));
        zone.range = only_integer(read_once(sampling, ZONES "/%s/max_energy_range_uj", zone.folder));
        if (!zone.name || !vec_push(&sampling->arena, zones, zone)) return;
    }
}

static void sample(SamplerContext *sampling, void *state) {
    Zones *zones = state;
    for (size_t i = 0; i < zones->count; i++) {
        Zone *zone = &zones->items[i];
        int64_t energy = only_integer(read_kept(sampling, ZONES "/%s/energy_uj", zone->folder));
        if (energy < 0) continue;
        int64_t last = zone->last == UNKNOWN ? energy : zone->last;
        zone->last = energy;
        if (energy < last && zone->range < last) continue;
        zone->total = add_capped(zone->total, energy >= last ? energy - last : zone->range - last + energy);
        log_rate(sampling, (SystemMetric){"cpu_power", "watts", str(zone->name)}, zone->total, 1e-6);
        log_total(sampling, (SystemMetric){"cpu_energy", "joules", str(zone->name)}, zone->total, 1e-6);
    }
}

const Sampler rapl_sampler = {"RAPL", SAMPLER_SLOW | SAMPLER_HOST_WIDE, sizeof(Zones), find_zones, sample};
