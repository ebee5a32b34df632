#!/usr/bin/env bash
# Runs a job under Slurm for as many time slots as it takes. Five minutes before a slot ends, the job saves
# and goes back into the queue. Options given to sbatch override those below.
# Usage: sbatch [--nodes=N] [--gpus-per-node=N] [--time=T] launch/slurm.sbatch JOB.yaml [key=value ...]

#SBATCH --job-name=baton
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

set -euo pipefail
stopped=75
is_warned=false
is_ended=false

# A rank for each GPU of each node. `baton run` relaunches the job within this slot if a rank is lost.
hosts=$(scontrol show hostnames | paste -sd,)
"${BATON:-baton}" run "$1" "hosts=[$hosts]" "${@:2}" &
supervisor=$!

# The warning reaches this shell alone, and interrupts `wait`.
trap 'is_warned=true; kill -USR1 "$supervisor" || true' USR1
# SIGTERM comes with a pre-emption, which Slurm requeues itself, or with scancel. The job dies with this shell.
trap 'is_ended=true; kill -USR1 "$supervisor" || true' TERM
while kill -0 "$supervisor" 2>/dev/null; do
    wait "$supervisor" || true
done
status=0
wait "$supervisor" || status=$?

# `baton stop` gives the same status, and must not bring the job back.
if $is_warned && ! $is_ended && ((status == stopped)); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
