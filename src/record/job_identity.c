#include "record/job_identity.h"

#include "base/hash.h"
#include "base/numbers.h"

#include <limits.h>
#include <unistd.h>

static uint64_t mix(uint64_t hash, Str text) {
    return text.length ? hash_u64(hash ^ hash_bytes(text.data, text.length)) : hash;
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

static bool has_siblings(char *const *command) {
    static const char *const sizes[] = {"WORLD_SIZE", "HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                        "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (parse_integer(str(getenv(sizes[i]))) > 1) return true;
    return getenv("PALS_RANKID") || getenv("PMIX_RANK") ||
           (getenv("SLURM_STEP_ID") && parse_integer(str(getenv("SLURM_NTASKS"))) > 1) ||
           mix_options(0, command, "--node_rank --node-rank --machine_rank --rdzv_endpoint --rdzv-endpoint");
}

JobIdentity identify_job(char *const *command) {
    if (!has_siblings(command)) return (JobIdentity){0};
    uint64_t job =
        mix_variables(1, "SLURM_JOB_ID SLURM_STEP_ID PBS_JOBID LSB_JOBID PALS_APID PMIX_NAMESPACE TRAINING_JOB_NAME "
                         "TORCHELASTIC_RUN_ID MASTER_PORT WORLD_SIZE");
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    uint64_t member =
        mix_variables(0, "RANK HOROVOD_RANK OMPI_COMM_WORLD_RANK PMI_RANK PMIX_RANK PALS_RANKID SLURM_PROCID");
    member = mix_options(member, command, "--node_rank --node-rank --machine_rank");
    return (JobIdentity){
        .job = mix_options(
            job, command,
            "--master_port --master-port --main_process_port --rdzv_id --rdzv-id --rdzv_endpoint --rdzv-endpoint"),
        .member = mix_variables(member ? member : mix(0, str(host)), "TORCHELASTIC_RESTART_COUNT")};
}
