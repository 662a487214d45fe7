#!/bin/bash
# Submits a Slurm job for each number of GPUs, and one more that writes the scalability report when they have ended.
#
#   SIZES="1 2 4 8 16" GPUS_PER_NODE=4 examples/sweep_slurm.sh examples/train_ddp.py --epochs 5
#
# Run it in a folder that all nodes see, with stepscope and torchrun on PATH. sbatch takes the account, the partition
# and the time limit from SBATCH_ACCOUNT, SBATCH_PARTITION and SBATCH_TIMELIMIT.
set -euo pipefail
sizes=${SIZES:-1 2 4 8} per_node=${GPUS_PER_NODE:-4} cpus_per_gpu=${CPUS_PER_GPU:-4}
study=${STUDY:-runs/sweep} strategy=${STRATEGY:-torch-ddp}

(($#)) || { echo "usage: $0 SCRIPT [ARGUMENT...]" >&2; exit 2; }
for size in $sizes; do
    ((size <= per_node || size % per_node == 0)) || { echo "$size GPUs do not fill nodes of $per_node" >&2; exit 2; }
done
mkdir -p "$study"

submitted=""
for size in $sizes; do
    gpus=$((size < per_node ? size : per_node))
    nodes=$((size / gpus))
    # One recorder on each node, so that every GPU's power is sampled.
    id=$(sbatch --parsable --job-name "sweep-$size" --nodes "$nodes" --ntasks-per-node 1 --gpus-per-node "$gpus" \
        --cpus-per-task $((gpus * cpus_per_gpu)) --output "$study/$strategy-$size-%j.out" <<JOB
#!/bin/bash
first=\$(scontrol show hostnames "\$SLURM_JOB_NODELIST" | head -n 1)
srun --cpus-per-task $((gpus * cpus_per_gpu)) \
    stepscope record -o ${study@Q}/${strategy@Q}-$size-"\$SLURM_JOB_ID" --strategy ${strategy@Q} -- \
    torchrun --nnodes $nodes --nproc-per-node $gpus --rdzv-backend c10d --rdzv-id "\$SLURM_JOB_ID" \
    --rdzv-endpoint "\$first:\$((20000 + SLURM_JOB_ID % 10000))" ${@@Q}
JOB
    )
    submitted+=":${id%%;*}"
done

sbatch --job-name sweep-report --dependency "afterany$submitted" --output "$study/report.txt" <<JOB
#!/bin/bash
stepscope scale ${study@Q}
stepscope scale ${study@Q} --format html -o ${study@Q}/report.html
JOB
