#!/usr/bin/env bash
# Trains on a Cloud TPU, one host or a slice, through queued resources.
#
#   tpu.sh run    --name=NAME --zone=ZONE [OPTIONS] -- --config=base --workdir=gs://BUCKET/base [TRAIN_ARGS]
#   tpu.sh logs   --name=NAME --zone=ZONE     follow every host's log
#   tpu.sh stop   --name=NAME --zone=ZONE     save and stop; the TPU stays, and is billed
#   tpu.sh delete --name=NAME --zone=ZONE     delete the TPU, if this script made it for you
#
# run creates the TPU, installs this checkout, trains, shows the log, recreates the TPU after a preemption, and
# deletes it when training finishes or fails. Ctrl-C leaves training running; the same command follows it again.
#
#   --project=ID    default: gcloud's own
#   --type=TYPE     accelerator type (default v5litepod-8)
#   --runtime=NAME  runtime version (default: the one for --type)
#   --spot          use Spot capacity: cheaper, and may be preempted
#   --keep          do not delete the TPU at the end
#   --restarts=N    give up after N preemptions or interruptions (default 20)
#   --poll=SECONDS  time between looks at the TPU (default 30)
#   --dry-run       print the gcloud commands and run none

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

readonly HOST_SCRIPT=hrn/launch/host.sh MAX_SILENT_POLLS=10 MAX_DEPLOYS=3
owner=$(id -un | tr '[:upper:]' '[:lower:]' | tr -cd 'a-z0-9_-')

# The TPU

tpus() { run gcloud compute tpus "$@" "${place[@]}" --quiet; }

default_runtime() {
  case $type in
    v6e-*) echo v2-alpha-tpuv6e ;;
    v5p-*) echo v2-alpha-tpuv5 ;;
    v5litepod-*) echo v2-alpha-tpuv5-lite ;;
    v4-*) echo tpu-ubuntu2204-base ;;
    *) die "no runtime version is known for --type=$type. Give --runtime." ;;
  esac
}

# Prints the queued resource's state, or ABSENT, FOREIGN or UNREACHABLE.
# Unlike describe, list tells a resource that is gone from a request that failed.
tpu_state() {
  local listing
  listing=$(tpus queued-resources list \
    --format='value(name.basename(),state.state,tpu.nodeSpec[0].node.labels.hrn_jax_owner)') ||
    { echo UNREACHABLE && return; }
  awk -F '\t' -v name="$name" -v owner="$owner" \
    '$1 == name { state = ($3 == owner ? $2 : "FOREIGN") } END { print (state ? state : "ABSENT") }' <<<"$listing"
}

create_tpu() {
  say "requesting $type in $zone. It is billed by the chip-hour from when it is ready until it is deleted."
  say "To delete it: $(delete_command)"
  tpus queued-resources create "$name" --node-id="$name" --accelerator-type="$type" --runtime-version="$runtime" \
    --labels="hrn_jax_owner=$owner" ${spot:+--spot} || die "gcloud could not create $name; its reason is above."
  may_be_billed=true
}

delete_tpu() {
  tpus queued-resources delete "$name" --force || die "gcloud could not delete $name; its reason is above."
  may_be_billed=false
}

delete_command() { quote "$0" delete --name="$name" "${place[@]}"; }

refuse_foreign() {
  may_be_billed=false
  die "$name exists, but this script did not create it for $owner, so it is left alone. Choose another --name."
}

require_own_tpu() {
  $dry_run && return
  case $(tpu_state) in
    ABSENT) die "there is no queued resource $name in $zone." ;;
    FOREIGN) refuse_foreign ;;
    UNREACHABLE) die "gcloud could not list the queued resources; its reason is above." ;;
  esac
}

# Its hosts

on_hosts() { tpus tpu-vm ssh "$name" --worker=all --command="$1"; }

host_script() { on_hosts "$(quote env ${HF_ENDPOINT:+"HF_ENDPOINT=$HF_ENDPOINT"} bash "$HOST_SCRIPT" "$@")"; }

# Packed once, so that a restart runs the code that the run began with. Data and runs stay behind.
pack_code() {
  local path paths=()
  for path in hrn_jax configs launch setup.py pyproject.toml constraints.txt README.md; do
    if [[ -e $checkout/$path ]]; then paths+=("$path"); fi
  done
  run tar -czf "$scratch/hrn.tar.gz" --exclude=__pycache__ -C "$checkout" "${paths[@]}"
}

deploy() {
  local distributed=''
  if ((hosts > 1)); then distributed=--distributed; fi
  on_hosts "if [ -e $HOST_SCRIPT ]; then bash $HOST_SCRIPT stop; fi" &&
    tpus tpu-vm scp "$scratch/hrn.tar.gz" "$name:hrn.tar.gz" --worker=all &&
    on_hosts 'mkdir -p hrn && cd hrn && rm -rf hrn_jax configs launch build && tar -xzf ../hrn.tar.gz' &&
    host_script install &&
    host_script start $distributed -- "$@"
}

# Sets `condition` to the TPU's state or, once that is ACTIVE, to what its hosts are doing. Shows their new log lines.
observe() {
  local reports
  condition=$(tpu_state)
  [[ $condition == ACTIVE ]] || return 0
  condition=UNREACHABLE
  reports=$(on_hosts "if [ -e $HOST_SCRIPT ]; then bash $HOST_SCRIPT status --news; else echo idle; fi") || return 0
  hosts=$(grep -cxE 'stopped|interrupted|idle|failed|running|finished' <<<"$reports") || return 0
  # A lost host makes the others fail, so the cause ranks above the failure.
  for condition in stopped interrupted idle failed running finished; do
    if grep -qx "$condition" <<<"$reports"; then return; fi
  done
}

# The run

finish() {
  say "$2"
  $keep || delete_tpu
  exit "$1"
}

count_restart() {
  ((restarts-- > 0)) || finish 1 "$1, and no restarts are left. The same command resumes."
  say "$1. Training will resume from its last checkpoint."
  following=false
}

start_training() {
  ((deploys++ < MAX_DEPLOYS)) || finish 1 "training could not be started in $MAX_DEPLOYS tries; the reason is above."
  say "installing and starting on $hosts host(s)."
  if deploy "$@"; then following=true deploys=0; fi
}

# Until this script follows a run, whatever has ended on the hosts is an earlier run's.
react_to_hosts() {
  case $following,$condition in
    true,running) ;;
    true,finished) finish 0 "training has finished." ;;
    true,failed) finish 1 "training failed; its log is above." ;;
    true,stopped) say "training was stopped. The same command resumes." && exit "$SAVED_AND_STOPPED" ;;
    true,*) count_restart "training was interrupted" ;;
    false,running) say "$name is already training, with the arguments it was started with." && following=true ;;
    false,*) start_training "$@" ;;
  esac
}

supervise() {
  local following=false deploys=0 silent_polls=0 previous=''
  while true; do
    observe
    [[ $condition == UNREACHABLE ]] || silent_polls=0
    case $condition in
      FOREIGN) refuse_foreign ;;
      UNREACHABLE)
        # It may well be training, so it is not deleted.
        may_be_billed=true
        ((++silent_polls < MAX_SILENT_POLLS)) || die "$name cannot be reached. The same command follows it again."
        [[ -n $previous ]] || die "$name cannot be reached; gcloud's reason is above."
        ;;
      ABSENT)
        may_be_billed=false
        [[ -z $previous ]] || die "$name was deleted from elsewhere, so it is not created again."
        create_tpu
        ;;
      FAILED)
        tpus queued-resources describe "$name" --format='yaml(state)' >&2 || true
        finish 1 "Google could not provide $name; the reason is above."
        ;;
      SUSPENDED)
        count_restart "$name was preempted"
        deploys=0
        delete_tpu
        create_tpu
        ;;
      stopped | interrupted | idle | failed | running | finished) may_be_billed=true && react_to_hosts "$@" ;;
      *) may_be_billed=true && { [[ $condition == "$previous" ]] || say "$name is $condition."; } ;;
    esac
    previous=$condition
    sleep "$poll"
  done
}

show_plan() {
  create_tpu
  may_be_billed=false
  say "once it is ACTIVE (a slice's hosts also get --distributed):"
  deploy "$@"
  $keep || delete_tpu
}

require_bucket() {
  local argument previous='' workdir=''
  for argument; do
    if [[ $previous == --workdir ]]; then workdir=$argument; fi
    if [[ $argument == --workdir=* ]]; then workdir=${argument#*=}; fi
    previous=$argument
  done
  [[ $workdir == gs://?* ]] || die "a TPU's disk is lost with it. Give --workdir=gs://BUCKET/RUN after --."
}

on_exit() {
  rm -rf "$scratch"
  if $may_be_billed; then say "$name may still exist and be billed. To delete it: $(delete_command)"; fi
}

action='' name='' zone='' project='' type=v5litepod-8 runtime='' spot='' keep=false restarts=20 poll=30
while (($#)); do
  case $1 in
    run | logs | stop | delete) action=$1 ;;
    --name=*) name=${1#*=} ;;
    --zone=*) zone=${1#*=} ;;
    --project=*) project=${1#*=} ;;
    --type=*) type=${1#*=} ;;
    --runtime=*) runtime=${1#*=} ;;
    --restarts=*) restarts=${1#*=} ;;
    --poll=*) poll=${1#*=} ;;
    --spot) spot=true ;;
    --keep) keep=true ;;
    --dry-run) dry_run=true ;;
    -h | --help) show_help ;;
    --) shift && break ;;
    *) unknown_option "$1" ;;
  esac
  shift
done

[[ -n $action ]] || die "say what to do: run, logs, stop or delete. See --help."
[[ $name =~ ^[a-z][a-z0-9-]*$ ]] || die "give --name, in lower-case letters, digits and hyphens."
[[ -n $zone ]] || die "give --zone, such as --zone=us-west4-a."
require_count --restarts "$restarts"
require_count --poll "$poll"
$dry_run || command -v gcloud >/dev/null || die "gcloud was not found. Install the Google Cloud CLI."
place=(--zone="$zone" ${project:+--project="$project"})
hosts=1 may_be_billed=false scratch=$(mktemp -d)
trap on_exit EXIT
trap 'exit 130' INT # Or Ctrl-C could pass for one failed gcloud call.

case $action in
  run)
    require_bucket "$@"
    [[ -n $runtime ]] || runtime=$(default_runtime)
    pack_code
    if $dry_run; then show_plan "$@"; else supervise "$@"; fi
    ;;
  logs) host_script logs ;;
  stop)
    require_own_tpu
    $dry_run || may_be_billed=true
    host_script stop
    ;;
  delete)
    require_own_tpu
    delete_tpu
    ;;
esac
