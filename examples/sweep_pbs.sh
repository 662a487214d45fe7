#!/bin/bash
# Submits a PBS Pro job for each number of GPUs, and one more that writes the scalability report when they have ended.
#
#   SIZES="1 2 4 8 16" GPUS_PER_NODE=4 QSUB_OPTIONS="-q gpu -l walltime=1:00:00" examples/sweep_pbs.sh train.py
#
# Run it in a folder that all nodes see, with stepscope, torchrun and mpiexec on PATH.
set -euo pipefail
sizes=${SIZES:-1 2 4 8} per_node=${GPUS_PER_NODE:-4} cpus_per_gpu=${CPUS_PER_GPU:-4}
study=${STUDY:-runs/sweep} strategy=${STRATEGY:-torch-ddp}
read -ra options <<<"-V -S /bin/bash -j oe ${QSUB_OPTIONS:-}"

(($#)) || { echo "usage: $0 SCRIPT [ARGUMENT...]" >&2; exit 2; }
for size in $sizes; do
    ((size <= per_node || size % per_node == 0)) || { echo "$size GPUs do not fill nodes of $per_node" >&2; exit 2; }
done
mkdir -p "$study"

submitted=""
for size in $sizes; do
    gpus=$((size < per_node ? size : per_node))
    nodes=$((size / gpus))
    # One recorder on each node, so that every GPU's power is sampled. Open MPI would bind each to a single core.
    submitted+=:$(qsub "${options[@]}" -N "sweep-$size" -o "$study/$strategy-$size.out" -l place=scatter \
        -l "select=$nodes:ngpus=$gpus:ncpus=$((gpus * cpus_per_gpu)):mpiprocs=1" <<JOB
cd "\$PBS_O_WORKDIR"
id=\${PBS_JOBID%%.*}
OMPI_MCA_hwloc_base_binding_policy=none mpiexec -n $nodes \
    "\$(command -v stepscope)" record -o ${study@Q}/${strategy@Q}-$size-"\$id" --strategy ${strategy@Q} -- \
    "\$(command -v torchrun)" --nnodes $nodes --nproc-per-node $gpus --rdzv-backend c10d --rdzv-id "\$id" \
    --rdzv-endpoint "\$(head -n 1 "\$PBS_NODEFILE"):\$((20000 + id % 10000))" ${@@Q}
JOB
    )
done

qsub "${options[@]}" -N sweep-report -W "depend=afterany$submitted" -o "$study/report.txt" <<JOB
cd "\$PBS_O_WORKDIR"
stepscope scale ${study@Q}
stepscope scale ${study@Q} --format html -o ${study@Q}/report.html
JOB
