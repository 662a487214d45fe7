#include "record/job_identity.h"

#include "base/files.h"
#include "base/hash.h"
#include "base/json/tokens.h"
#include "base/numbers.h"
#include "log/launch.h"

#include <limits.h>
#include <unistd.h>

static uint64_t mix(uint64_t hash, Str text) {
    return text.length ? hash_u64(hash ^ stored_hash(text.data, text.length)) : hash;
}

// Mixes in the values of those of the space-separated variables that are set.
static uint64_t mix_variables(uint64_t hash, const char *names) {
    for (Str rest = str(names); rest.length;) {
        char name[64] = "";
        Str next = str_take(&rest, ' ');
        memcpy(name, next.data, min_size(next.length, sizeof name - 1));
        hash = mix(hash, str(getenv(name)));
    }
    return hash;
}

// The same for a launcher's options, written "--name value" or "--name=value".
static uint64_t mix_options(uint64_t hash, char *const *command, const char *names) {
    for (size_t i = 0; command && command[i]; i++) {
        Str value = str(command[i]);
        if (str_is_any(str_take(&value, '='), names)) hash = mix(hash, value.length ? value : str(command[i + 1]));
    }
    return hash;
}

#define NODE_OPTIONS "--node_rank --node-rank --machine_rank"
#define RENDEZVOUS_OPTIONS "--master_port --master-port --main_process_port --rdzv_id --rdzv-id"
#define ENDPOINT_OPTIONS "--rdzv_endpoint --rdzv-endpoint"

enum { MOST_LAUNCHER_RESTARTS = 1000000 };

const char *script_of(char *const *command) {
    for (size_t i = 0; command && command[i]; i++)
        if (str_ends(str(command[i]), ".py")) return command[i];
    return NULL;
}

// Without its options, which may change with a restart.
static Str program_of(char *const *command) {
    const char *script = script_of(command);
    return command ? path_name(str(script ? script : command[0])) : STR("");
}

static int64_t restarts_in(const char *variable) {
    return min_i64(max_i64(parse_integer(str(getenv(variable))), 0), MOST_LAUNCHER_RESTARTS - 1);
}

static uint64_t identify_schedule(void) {
    uint64_t id = mix_variables(0, "SLURM_JOB_ID PBS_JOBID LSB_JOBID LSB_JOBINDEX TRAINING_JOB_NAME");
    Str elastic = str(getenv("TORCHELASTIC_RUN_ID"));
    return id || str_is(elastic, "none") ? id : mix(0, elastic);
}

JobIdentity identify_job(char *const *command) {
    Launch launch = launch_from_environment();
    bool is_rank = launch.launcher && launch.world_size != 1;
    JobIdentity identity = {.schedule = identify_schedule(),
                            .attempt = restarts_in("SLURM_RESTART_COUNT") * MOST_LAUNCHER_RESTARTS +
                                       restarts_in("TORCHELASTIC_RESTART_COUNT"),
                            .rank = is_rank ? launch.rank : UNKNOWN};
    if (identity.schedule) identity.lineage = mix(identity.schedule, program_of(command));
    uint64_t node = mix_options(mix_variables(0, "NODE_RANK"), command, NODE_OPTIONS);
    if (is_rank || node || parse_integer(str(getenv("WORLD_SIZE"))) > 1 || mix_options(0, command, ENDPOINT_OPTIONS)) {
        // A node's recorder starts before its launcher has set any rank.
        identity.job = mix_variables(identity.schedule + 1, is_rank ? launch.job_variables : "MASTER_PORT");
        identity.job = mix(identity.job, json_member(str_trim(str(getenv("TF_CONFIG"))), "cluster"));
        identity.job = mix_options(hash_u64(identity.job + (is_rank ? (uint64_t)launch.world_size : 0)), command,
                                   RENDEZVOUS_OPTIONS " " ENDPOINT_OPTIONS);
    }
    char host[HOST_NAME_MAX + 1] = "";
    if (identity.job && !is_rank && !node) gethostname(host, sizeof host - 1);
    identity.member = hash_u64(hash_u64(mix(node, str(host)) + (uint64_t)identity.rank) + (uint64_t)identity.attempt);
    return identity;
}
