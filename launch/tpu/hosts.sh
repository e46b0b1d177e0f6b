# shellcheck shell=bash disable=SC2034,SC2154
# A TPU's hosts: reaching them, installing on them and asking what they do. Sourced by tpu.sh, whose options it reads.

readonly HOST_SCRIPT=hrn/launch/host.sh
hosts=1

tpu_vm() {
  local track=''
  if [[ $route == --tunnel-through-iap ]]; then track=alpha; fi # The only track whose tpu-vm has that flag.
  run gcloud ${track:+"$track"} compute tpus tpu-vm "$@" ${route:+"$route"} ${ssh_key:+"$ssh_key"} \
    "${place[@]}" --quiet
}

on_hosts() { tpu_vm ssh "$name" --worker=all --command="$1"; }

copy_to_hosts() { tpu_vm scp "$scratch/$1" "$name:$2" --worker=all; }

host_script() { on_hosts "$(quote bash "$HOST_SCRIPT" "$@")"; }

# Packed once, so that a restart runs the code that the run began with. Data and runs stay behind.
pack_code() {
  local path paths=()
  for path in hrn_jax configs launch setup.py pyproject.toml constraints.txt README.md; do
    if [[ -e $checkout/$path ]]; then paths+=("$path"); fi
  done
  run tar -czf "$scratch/hrn.tar.gz" --exclude=__pycache__ -C "$checkout" "${paths[@]}"
}

# They travel in a private file, because a command line shows in logs and in process lists.
pack_hub_variables() {
  local variable
  (umask 077 && : >"$scratch/hub.env")
  for variable in ${!HF_*} ${!HUGGING_FACE_*}; do
    case $variable in
      *_HOME | *_CACHE | *_PATH | *_OFFLINE) ;; # These describe this machine's disk. A new host has nothing cached.
      *)
        say "passing $variable on to the hosts."
        quote export "$variable=${!variable}" >>"$scratch/hub.env"
        ;;
    esac
  done
}

install_on_hosts() {
  on_hosts "if [ -e $HOST_SCRIPT ]; then bash $HOST_SCRIPT stop; fi" &&
    copy_to_hosts hrn.tar.gz hrn.tar.gz &&
    on_hosts 'mkdir -p hrn && cd hrn && rm -rf hrn_jax configs launch build hub.env && tar -xzf ../hrn.tar.gz' &&
    { [[ ! -s $scratch/hub.env ]] || copy_to_hosts hub.env hrn/hub.env; } &&
    host_script install
}

start_on_hosts() {
  local distributed=''
  if ((hosts > 1)); then distributed=--distributed; fi
  host_script start $distributed -- "$@"
}

# Sets `condition` to what the hosts are doing, or UNREACHABLE, and `hosts` to their number. Shows their new log lines.
observe_hosts() {
  local reports
  condition=UNREACHABLE
  reports=$(on_hosts "if [ -e $HOST_SCRIPT ]; then bash $HOST_SCRIPT status --news; else echo idle; fi") || return 0
  hosts=$(grep -cxE 'stopped|interrupted|idle|failed|running|finished' <<<"$reports") || return 0
  # A lost host makes the others fail, so the cause ranks above the failure.
  for condition in stopped interrupted idle failed running finished; do
    if grep -qx "$condition" <<<"$reports"; then return; fi
  done
}
