#!/usr/bin/env bash
# Submits training to Slurm, one task per GPU. Five minutes before its time limit the job saves and requeues itself.
#
#   slurm.sh [OPTIONS] [SBATCH_OPTIONS] -- --config=base [TRAIN_ARGS]
#
#   --nodes=N          default 1
#   --gpus-per-node=N  default 1
#   --restarts=N       give up after N requeues (default 20)
#   --dry-run          print the sbatch command and submit nothing
#
# Other options go to sbatch, written --name=value: --partition=gpu, --account=lab, --time=8:00:00 (default 4:00:00).
# The job runs $PYTHON, else the checkout's .venv. Every node must see it, this checkout and the work directory.

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

submit() {
  local job
  job=$(quote exec bash "$checkout/launch/slurm.sh" --inside-job --restarts="$restarts" -- "$@")
  run sbatch --nodes="$nodes" --ntasks="$((nodes * gpus))" --ntasks-per-node="$gpus" --gpus-per-node="$gpus" \
    --signal=TERM@300 --requeue --open-mode=append "${sbatch_options[@]}" --wrap="$job"
}

train_and_requeue() {
  local status=0 cancelled=false
  # The time limit's warning goes to the tasks alone. This shell gets SIGTERM only when Slurm is ending the job.
  trap 'cancelled=true' TERM
  if ((${SLURM_NTASKS:-1} > 1)); then set -- --distributed "$@"; fi
  # Status 75 from one task must not kill the others, but a task whose peers have crashed must not hang.
  JAX_PLATFORMS=cuda,cpu srun --kill-on-bad-exit=0 --wait=120 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
    "$(find_python)" -m hrn_jax.train "$@" || status=$?
  if ((status != SAVED_AND_STOPPED)) || $cancelled; then exit "$status"; fi
  ((${SLURM_RESTART_COUNT:-0} < restarts)) || die "requeued $restarts times without finishing. Submit again to resume."
  say "saved; requeueing job $SLURM_JOB_ID."
  scontrol requeue "$SLURM_JOB_ID" || die "Slurm refused to requeue the job. Submit again to resume."
}

nodes=1 gpus=1 restarts=20 inside_job=false
sbatch_options=(--job-name=hrn --time=4:00:00 --cpus-per-task=4) # Of a repeated option, sbatch takes the last.
while (($#)); do
  case $1 in
    --nodes=*) nodes=${1#*=} ;;
    --gpus-per-node=*) gpus=${1#*=} ;;
    --restarts=*) restarts=${1#*=} ;;
    --inside-job) inside_job=true ;;
    --dry-run) dry_run=true ;;
    -h | --help) show_help ;;
    --) shift && break ;;
    --config* | --workdir* | --nodes | --gpus-per-node | --restarts) unknown_option "$1" ;;
    --*) sbatch_options+=("$1") ;;
    *) unknown_option "$1" ;;
  esac
  shift
done

(($#)) || die "give train's arguments after --, such as: -- --config=base"
require_count --nodes "$nodes"
require_count --gpus-per-node "$gpus"
require_count --restarts "$restarts"
if $inside_job; then train_and_requeue "$@"; else submit "$@"; fi
