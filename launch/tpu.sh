#!/usr/bin/env bash
# Trains on a Cloud TPU, one host or a slice, through queued resources.
#
#   tpu.sh run    --name=NAME --zone=ZONE [OPTIONS] -- --config=base --workdir=gs://BUCKET/base [TRAIN_ARGS]
#   tpu.sh logs   --name=NAME --zone=ZONE     follow every host's log
#   tpu.sh stop   --name=NAME --zone=ZONE     save and stop; the TPU stays, and is billed
#   tpu.sh delete --name=NAME --zone=ZONE     delete the TPU, if this script made it for you
#
# run asks for the TPU until it gets one, installs this checkout, trains, shows the log, recreates the TPU after a
# preemption, and deletes it when training finishes or fails. Ctrl-C leaves training running, and the same command
# follows it again. Ctrl-C before training has started deletes the TPU.
#
#   --type=TYPE     accelerator type (default v5litepod-8)
#   --runtime=NAME  runtime version (default: the one for --type)
#   --spot          use Spot capacity: cheaper, and may be preempted
#   --keep          do not delete the TPU at the end
#   --restarts=N    give up after N preemptions or interruptions, or N new requests in a row (default 20)
#   --poll=SECONDS  time between looks at the TPU (default 30)
#   --dry-run       print the gcloud commands and run none
#
# These are gcloud's own, and are passed on:
#   to every call   --project --account --impersonate-service-account --billing-project
#   to create       --network --subnetwork --range --tags --internal-ips --service-account --scopes --reserved
#                   --shielded-secure-boot --labels --metadata --metadata-from-file --data-disk
#   to ssh and scp  --internal-ip (implied by --internal-ips) or --tunnel-through-iap, and --ssh-key-file
# The hosts also get HF_ENDPOINT, HF_TOKEN and your other HF_ variables, except those for local folders and offline use.

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"
# shellcheck source-path=SCRIPTDIR source=tpu/resource.sh
source "$checkout/launch/tpu/resource.sh"
# shellcheck source-path=SCRIPTDIR source=tpu/hosts.sh
source "$checkout/launch/tpu/hosts.sh"

readonly MAX_SILENT_POLLS=10 MAX_DEPLOYS=3

count_restart() {
  ((restarted++ < restarts)) || die "$1, and no restarts are left. The same command resumes."
  say "$1. Training will resume from its last checkpoint."
  following=false
}

start_training() {
  ((deploys++ < MAX_DEPLOYS)) || die "training could not be started in $MAX_DEPLOYS tries; the reason is above."
  say "installing and starting on $hosts host(s)."
  install_on_hosts || return 0
  unused=false
  if start_on_hosts "$@"; then following=true deploys=0; fi
}

# Until this script follows a run, whatever has ended on the hosts is an earlier run's.
react_to_hosts() {
  case $following,$condition in
    true,running) ;;
    true,finished) say "training has finished." && exit 0 ;;
    true,failed) die "training failed; its log is above." ;;
    true,stopped)
      unused=false # Whoever stopped it wants the TPU to stay.
      say "training was stopped. The same command resumes." && exit "$SAVED_AND_STOPPED"
      ;;
    true,*) count_restart "training was interrupted" ;;
    false,running) say "$name is already training, with the arguments it was started with." && following=true ;;
    false,*) start_training "$@" ;;
  esac
}

# Sets `condition` to the TPU's state or, once that is ACTIVE, to what its hosts are doing.
observe() {
  condition=$(tpu_state)
  if [[ $condition == ACTIVE ]]; then
    refusals=0
    observe_hosts
  fi
  case $condition in
    UNREACHABLE) may_be_billed=true ;; # If it was training it may still be, so `unused` stays as it was.
    ABSENT | FOREIGN) may_be_billed=false unused=false ;;
    running) may_be_billed=true unused=false ;;
    *) may_be_billed=true unused=true ;;
  esac
}

supervise() {
  local following=false restarted=0 deploys=0 silent_polls=0 previous=''
  while true; do
    observe
    [[ $condition == UNREACHABLE ]] || silent_polls=0
    case $condition in
      FOREIGN) refuse_foreign ;;
      UNREACHABLE)
        [[ -n $previous ]] || die "$name cannot be reached; gcloud's reason is above."
        ((++silent_polls < MAX_SILENT_POLLS)) || die "$name cannot be reached. The same command tries again."
        ;;
      ABSENT)
        [[ -z $previous ]] || die "$name was deleted from elsewhere, so it is not created again."
        create_tpu
        ;;
      FAILED) # Often only a lack of capacity.
        queued_resources describe "$name" --format='yaml(state)' >&2 || true
        following=false
        delete_tpu
        wait_for_capacity
        create_tpu
        ;;
      SUSPENDED)
        count_restart "$name was preempted"
        deploys=0
        delete_tpu
        create_tpu
        ;;
      stopped | interrupted | idle | failed | running | finished) react_to_hosts "$@" ;;
      *) [[ $condition == "$previous" ]] || say "$name is $condition." ;;
    esac
    previous=$condition
    sleep "$poll"
  done
}

show_plan() {
  request_tpu
  say "once it is ACTIVE (a slice's hosts also get --distributed):"
  install_on_hosts
  start_on_hosts "$@"
  $keep || queued_resources delete "$name" --force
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

# Every way out comes through here, so this is where an unused TPU is deleted.
on_exit() {
  local status=$?
  set +e
  trap '' HUP PIPE
  trap 'warn_if_billed; exit 130' INT TERM
  rm -rf "$scratch"
  if $unused && ! $keep; then
    say "deleting $name." || exec 2>/dev/null # The terminal has gone, and gcloud would fail on writing to it.
    delete_tpu >&2 || status=1
  fi
  warn_if_billed
  exit "$status"
}

action='' name='' zone='' type=v5litepod-8 runtime='' keep=false restarts=20 poll=30
labels='' route='' ssh_key='' create_options=() identity=()
while (($#)); do
  case $1 in
    run | logs | stop | delete) action=$1 ;;
    --name=*) name=${1#*=} ;;
    --zone=*) zone=${1#*=} ;;
    --type=*) type=${1#*=} ;;
    --runtime=*) runtime=${1#*=} ;;
    --restarts=*) restarts=${1#*=} ;;
    --poll=*) poll=${1#*=} ;;
    --keep) keep=true ;;
    --project=) ;; # As from an unset variable: gcloud's own.
    --project=* | --account=* | --impersonate-service-account=* | --billing-project=*) identity+=("$1") ;;
    --network=* | --subnetwork=* | --range=* | --tags=* | --service-account=* | --scopes=*) create_options+=("$1") ;;
    --spot | --reserved | --shielded-secure-boot) create_options+=("$1") ;;
    --metadata=* | --metadata-from-file=* | --data-disk=*) create_options+=("$1") ;;
    --labels=*) labels=${1#*=} ;;
    --internal-ips) create_options+=("$1") && route=${route:---internal-ip} ;;
    --internal-ip | --tunnel-through-iap) route=$1 ;;
    --ssh-key-file=*) ssh_key=$1 ;;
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
place=(--zone="$zone" ${identity[@]+"${identity[@]}"})
scratch=$(mktemp -d)
trap on_exit EXIT
trap 'exit 130' INT # Or Ctrl-C could pass for one failed gcloud call.
trap 'exit 143' TERM HUP PIPE

case $action in
  run)
    require_bucket "$@"
    [[ -n $runtime ]] || runtime=$(default_runtime)
    pack_code
    pack_hub_variables
    if $dry_run; then show_plan "$@"; else supervise "$@"; fi
    ;;
  logs) host_script logs ;;
  stop)
    require_own_tpu
    host_script stop
    ;;
  delete)
    require_own_tpu
    if $dry_run; then queued_resources delete "$name" --force; else delete_tpu; fi
    ;;
esac
