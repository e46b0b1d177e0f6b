#!/usr/bin/env bash
# Submits training to Slurm, one task per GPU. Five minutes before its time limit the job saves and requeues itself.
#
#   slurm.sh [OPTIONS] [SBATCH_OPTIONS] -- --config=base [TRAIN_ARGS]
#
#   --nodes=N                 default 1
#   --gpus-per-node=[TYPE:]N  default 1. Or as your site writes it: --gres=gpu:a100:2, --gpus=2, --gpus-per-task=1
#   --gpu-type=TYPE           such as a100 (default: any)
#   --restarts=N              give up after N requeues (default 20)
#   --dry-run                 print the sbatch command and submit nothing
#
# Other options go to sbatch, written --name=value: --partition=gpu, --account=lab, --time=8:00:00 (default 4:00:00),
# --mem=64G (default 24G for each GPU).
# The job runs $PYTHON, else the checkout's .venv. Every node must see it, this checkout and the work directory.

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

readonly GB_PER_TASK=24 WARNING_SECONDS=300

# The request. sbatch refuses a typed request for GPUs beside an untyped one, so all are merged into one type and count.

want_type() {
  [[ -z $gpu_type || $gpu_type == "$1" ]] || die "the options ask for both $gpu_type and $1 GPUs. Give one type."
  gpu_type=$1
}

want_per_node() {
  [[ -z $gpus || $gpus == "$1" ]] ||
    die "the options ask for both $gpus and $1 GPUs or tasks on each node. Each task takes one GPU, so give one number."
  gpus=$1
}

# Reads an option and its value, which is N, TYPE:N or TYPE.
want_gpus() {
  local count=${2##*:}
  if [[ $2 == ?*:* ]]; then
    want_type "${2%:*}"
  elif [[ $1 == --gres && ! $2 =~ ^[0-9]+$ ]]; then
    want_type "$2"
    count=1
  fi
  [[ $count =~ ^[1-9][0-9]*$ ]] || die "$1 must give a whole number above 0, not '$2'."
  case $1 in
    --gpus-per-task)
      ((count == 1)) || die "each task takes one GPU. Give --gpus-per-task=1, and --gpus-per-node=$count for more."
      one_per_task=true
      ;;
    --gpus | --ntasks)
      ((count % nodes == 0)) || die "$1=$2 cannot be shared equally between $nodes nodes."
      want_per_node "$((count / nodes))"
      ;;
    *) want_per_node "$count" ;;
  esac
}

want_gres() {
  local resource resources
  IFS=, read -ra resources <<<"$1"
  for resource in ${resources[@]+"${resources[@]}"}; do
    case $resource in
      gpu) as_gres=true && want_gpus --gres 1 ;;
      gpu:*) as_gres=true && want_gpus --gres "${resource#gpu:}" ;;
      *) gres+=${gres:+,}$resource ;;
    esac
  done
}

# Sets `request` to sbatch's options for tasks, GPUs and memory, in the user's own spelling, which a site may insist on.
build_request() {
  local option gpus='' gpu_type='' gres='' as_gres=false one_per_task=false
  local memory=${SBATCH_MEM_PER_NODE:-}${SBATCH_MEM_PER_CPU:-}${SBATCH_MEM_PER_GPU:-}
  request=(--job-name=hrn --time=4:00:00 --cpus-per-task=4) # Of a repeated option, sbatch takes the last.
  for option in ${options[@]+"${options[@]}"}; do
    case $option in
      --gpu-type=*) want_type "${option#*=}" ;;
      --gres=*) want_gres "${option#*=}" ;;
      --gpus=* | --gpus-per-node=* | --gpus-per-task=* | --ntasks=* | --ntasks-per-node=*)
        want_gpus "${option%%=*}" "${option#*=}"
        ;;
      --mem=* | --mem-per-cpu=* | --mem-per-gpu=*) memory=$option && request+=("$option") ;;
      *) request+=("$option") ;;
    esac
  done

  local type=${gpu_type:+$gpu_type:}
  gpus=${gpus:-1}
  request+=(--nodes="$nodes" --ntasks="$((nodes * gpus))" --ntasks-per-node="$gpus")
  if $as_gres; then gres=gpu:$type$gpus${gres:+,}$gres; fi
  if [[ -n $gres ]]; then request+=(--gres="$gres"); fi
  if $one_per_task; then request+=(--gpus-per-task="${type}1"); fi
  $as_gres || $one_per_task || request+=(--gpus-per-node="$type$gpus")
  # A site's default may be 1 GB a CPU. The three ways to ask exclude each other, so ours cannot just come first.
  [[ -n $memory ]] || request+=(--mem="$((GB_PER_TASK * gpus))G")
}

submit() {
  local job request
  build_request
  job=$(quote exec bash "$checkout/launch/slurm.sh" --inside-job --restarts="$restarts" -- "$@")
  run sbatch --signal="TERM@$WARNING_SECONDS" --requeue --open-mode=append "${request[@]}" --wrap="$job"
}

# The job

# Whether tasks that ended with this status were stopped, and the job is still wanted.
should_requeue() {
  local state='' end=''
  read -r state end < <(SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$SLURM_JOB_ID" --format='%T %e') || true
  # After scancel, the tasks can be gone before this shell has had its own signal.
  if $cancelled || [[ ${state:-RUNNING} != RUNNING ]]; then return 1; fi
  if (($1 == SAVED_AND_STOPPED || $1 == KILLED_BY_SIGTERM)); then return 0; fi
  # A task deep in the compiler misses the warning, which may come a minute early, and is killed once its peers leave.
  (($1 > 128)) && [[ $end =~ ^[0-9]+$ ]] && ((end - $(date +%s) <= WARNING_SECONDS + 60))
}

train_and_requeue() {
  local status=0 cancelled=false
  # The time limit's warning goes to the tasks alone. This shell gets SIGTERM only when Slurm is ending the job.
  trap 'cancelled=true' TERM
  # Status 75 from one task must not kill the others, but a task whose peers have crashed must not hang.
  local step=(--kill-on-bad-exit=0 --wait=120 --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}")
  if ((${SLURM_NTASKS:-1} > 1)); then
    set -- --distributed "$@"
    # --gpus-per-task would hide a node's other GPUs from each task, and NCCL needs to see them. JAX still takes one.
    step+=(--gpu-bind=none)
  fi
  JAX_PLATFORMS=cuda,cpu srun "${step[@]}" "$(find_python)" -m hrn_jax.train "$@" || status=$?
  if ((status == 0)) || ! should_requeue "$status"; then exit "$status"; fi
  ((${SLURM_RESTART_COUNT:-0} < restarts)) || die "requeued $restarts times without finishing. Submit again to resume."
  say "training was stopped; requeueing job $SLURM_JOB_ID."
  scontrol requeue "$SLURM_JOB_ID" || die "Slurm refused to requeue the job. Submit again to resume."
}

nodes=1 restarts=20 inside_job=false options=()
while (($#)); do
  case $1 in
    --nodes=*) nodes=${1#*=} ;;
    --restarts=*) restarts=${1#*=} ;;
    --inside-job) inside_job=true ;;
    --dry-run) dry_run=true ;;
    -h | --help) show_help ;;
    --) shift && break ;;
    --config* | --workdir* | --nodes | --gpus-per-node | --gpu-type | --restarts) unknown_option "$1" ;;
    --*) options+=("$1") ;;
    *) unknown_option "$1" ;;
  esac
  shift
done

(($#)) || die "give train's arguments after --, such as: -- --config=base"
require_count --nodes "$nodes"
((nodes > 0)) || die "--nodes must be at least 1."
require_count --restarts "$restarts"
if $inside_job; then train_and_requeue "$@"; else submit "$@"; fi
