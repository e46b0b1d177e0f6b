# shellcheck shell=bash disable=SC2034,SC2154
# The queued resource that holds a TPU: its state, asking for it and deleting it. Sourced by tpu.sh, whose options it
# reads. It keeps two flags for the way out:
#   may_be_billed   the TPU may exist
#   unused          nothing is training on it, so leaving it would be waste

readonly MAX_FAILED_DELETES=10
owner=$(id -un | tr '[:upper:]' '[:lower:]' | tr -cd 'a-z0-9_-')
may_be_billed=false unused=false refusals=0

queued_resources() { run gcloud compute tpus queued-resources "$@" "${place[@]}" --quiet; }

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
  listing=$(queued_resources list \
    --format='value(name.basename(),state.state,tpu.nodeSpec[0].node.labels.hrn_jax_owner)') ||
    { echo UNREACHABLE && return; }
  awk -F '\t' -v name="$name" -v owner="$owner" \
    '$1 == name { state = ($3 == owner ? $2 : "FOREIGN") } END { print (state ? state : "ABSENT") }' <<<"$listing"
}

request_tpu() {
  say "requesting $type in $zone. It is billed by the chip-hour from when it is ready until it is deleted."
  say "To delete it: $(delete_command)"
  queued_resources create "$name" --node-id="$name" --accelerator-type="$type" --runtime-version="$runtime" \
    --labels="hrn_jax_owner=$owner${labels:+,$labels}" ${create_options[@]+"${create_options[@]}"}
}

create_tpu() {
  while true; do
    may_be_billed=true unused=true # Before asking, since Google may act on a request that is cut short here.
    if request_tpu 2>&1 | tee "$scratch/answer" >&2; then return; fi
    case $(tpu_state) in
      ABSENT) may_be_billed=false unused=false ;;
      FOREIGN) refuse_foreign ;;
      *) return ;; # Only the answer may have been lost.
    esac
    grep -qi capacity "$scratch/answer" || die "gcloud could not create $name; its reason is above."
    wait_for_capacity
  done
}

wait_for_capacity() {
  ((refusals++ < restarts)) || die "Google could not provide $name in $refusals requests. Try another --zone or --type."
  say "Google could not provide $name; the reason is above. Asking again in $((refusals * poll)) seconds."
  sleep "$((refusals * poll))"
}

# A TPU that is being provisioned cannot be deleted, and is billed once it is ready. So this waits, even for hours.
delete_tpu() {
  local state previous='' failures=0
  while ((failures < MAX_FAILED_DELETES)); do
    state=$(tpu_state)
    case $state in
      ABSENT | FOREIGN) break ;;
      CREATING | PROVISIONING | SUSPENDING | DELETING)
        [[ $state == "$previous" ]] || say "$name is $state and cannot be deleted yet. Waiting until it can."
        ;;
      UNREACHABLE) ((++failures)) ;;
      *) if queued_resources delete "$name" --force; then break; else ((++failures)); fi ;;
    esac
    previous=$state
    sleep "$poll"
  done
  unused=false
  ((failures < MAX_FAILED_DELETES)) || { say "gcloud could not delete $name; its reason is above." && return 1; }
  may_be_billed=false
}

delete_command() { quote "$0" delete --name="$name" "${place[@]}"; }

warn_if_billed() {
  if $may_be_billed; then say "$name may still exist and be billed. To delete it: $(delete_command)"; fi
}

refuse_foreign() {
  may_be_billed=false unused=false
  die "$name exists, but this script did not create it for $owner, so it is left alone. Choose another --name."
}

require_own_tpu() {
  $dry_run && return
  case $(tpu_state) in
    ABSENT) die "there is no queued resource $name in $zone." ;;
    FOREIGN) refuse_foreign ;;
    UNREACHABLE) die "gcloud could not list the queued resources; its reason is above." ;;
  esac
  may_be_billed=true
}
