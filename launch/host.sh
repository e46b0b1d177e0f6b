#!/usr/bin/env bash
# Installs and runs the trainer on one TPU host. Run it on every host of a slice; tpu.sh does that for you.
#
#   host.sh install                                install Python 3.12 and this checkout into .venv
#   host.sh start [--distributed] -- TRAIN_ARGS    train in the background; the run outlives the SSH session
#   host.sh status [--news]                        print idle, running, finished, failed, interrupted or stopped
#   host.sh logs                                   follow the log
#   host.sh stop                                   save, stop and wait
#
#   --distributed   this host is one of several
#   --news          also copy to standard error what the log has gained since the last --news
#   --dry-run       print what install, start, logs or stop would run
#
# start reads hub.env in the checkout, if there is one: lines such as `export HF_TOKEN=...`.

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

readonly STATE=runs/.host SECONDS_TO_SAVE=300

install_package() {
  # The images' own Python is too old for JAX, and uv fetches a newer one.
  local uv=$STATE/uv/bin/uv
  [[ -x $uv ]] || run python3 -m pip install --quiet --target "$STATE/uv" uv
  [[ -x .venv/bin/python ]] || run "$uv" venv --quiet --python 3.12 .venv
  run "$uv" pip install --quiet --python .venv/bin/python -c constraints.txt '.[tpu,gcs]'
}

# The run holds the lock for as long as it lives, so a reboot cannot leave a stale claim.
is_running() { [[ -e $STATE/lock ]] && ! flock --shared --nonblock "$STATE/lock" true; }

start() {
  (($#)) || die "give train's arguments after --, such as: -- --config=base --workdir=gs://BUCKET/base"
  if $distributed; then set -- --distributed "$@"; fi
  # Naming the platform makes a broken TPU an error, where JAX would fall back to the CPU.
  set -- env JAX_PLATFORMS=tpu,cpu PYTHONUNBUFFERED=1 .venv/bin/python -m hrn_jax.train "$@"
  if $dry_run; then
    quote "$@"
    return
  fi
  [[ -x .venv/bin/python ]] || die "nothing is installed here. Run 'host.sh install' first."
  ! is_running || die "this host is already training. Run 'host.sh stop' first."
  # shellcheck source=/dev/null
  if [[ -e hub.env ]]; then source ./hub.env; fi
  mkdir -p "$STATE"
  exec 9>"$STATE/lock"
  flock 9
  rm -f "$STATE"/{pid,exit,stopped}
  # shellcheck disable=SC2016  # The detached shell expands these.
  setsid bash -c '"$@" 9>&- & echo $! >"$0/pid"; wait $!; echo $? >"$0/exit"' "$STATE" "$@" \
    </dev/null >>"$STATE/log" 2>&1 &
  # Leaving before it has detached would let the end of the SSH session kill it.
  while [[ ! -s $STATE/pid ]] && kill -0 $! 2>/dev/null; do sleep 0.02; done
}

condition() {
  if is_running; then
    echo running
  elif [[ -e $STATE/stopped ]]; then
    echo stopped
  elif [[ ! -e $STATE/pid ]]; then
    echo idle
  else
    case $(cat "$STATE/exit" 2>/dev/null) in
      0) echo finished ;;
      "$SAVED_AND_STOPPED" | "$KILLED_BY_SIGTERM" | '') echo interrupted ;; # A reboot leaves no exit status.
      *) echo failed ;;
    esac
  fi
}

print_news() {
  [[ -e $STATE/log ]] || return 0
  local shown size
  shown=$(cat "$STATE/shown" 2>/dev/null || echo 0)
  size=$(wc -c <"$STATE/log")
  head -c "$size" "$STATE/log" | tail -c "+$((shown + 1))"
  echo "$size" >"$STATE/shown"
}

stop() {
  is_running || return 0
  local pid
  pid=$(<"$STATE/pid")
  run touch "$STATE/stopped"
  run kill -TERM "$pid" || true # Another host's signal may have ended it already.
  # A trainer whose peers are gone can hang for ever.
  run flock --shared --wait "$SECONDS_TO_SAVE" "$STATE/lock" true || kill -KILL "$pid"
}

action='' distributed=false news=false
while (($#)); do
  case $1 in
    install | start | status | logs | stop) action=$1 ;;
    --distributed) distributed=true ;;
    --news) news=true ;;
    --dry-run) dry_run=true ;;
    -h | --help) show_help ;;
    --) shift && break ;;
    *) unknown_option "$1" ;;
  esac
  shift
done

cd "$checkout" || exit
case $action in
  install) install_package ;;
  start) start "$@" ;;
  status)
    condition # First, so that the news of a run that has ended is complete.
    if $news; then print_news >&2; fi
    ;;
  logs) run tail -n 40 -F "$STATE/log" ;;
  stop) stop ;;
  *) die "say what to do: install, start, status, logs or stop. See --help." ;;
esac
