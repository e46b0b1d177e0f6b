# shellcheck shell=bash
# Sourced by the scripts beside it. Keep to bash 3.2, which macOS ships.

set -euo pipefail

# The trainer's exit status after SIGTERM or Ctrl-C, and after a SIGTERM that came before it had a handler.
# shellcheck disable=SC2034  # Used by the scripts that source this file.
readonly SAVED_AND_STOPPED=75 KILLED_BY_SIGTERM=143

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
dry_run=false

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
  say "$*"
  exit 1
}

# A script's help is the comment at its top.
show_help() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
  exit 0
}

unknown_option() { die "unknown option $1. Options are written --name=value, and train's go after --. See --help."; }

require_count() { [[ $2 =~ ^(0|[1-9][0-9]*)$ ]] || die "$1 must be a whole number, not '$2'."; }

# Prints the arguments as one line that any POSIX shell reads back unchanged.
quote() {
  local word line='' plain='^[A-Za-z0-9_./:=@%+,-]+$' apostrophe="'\"'\"'"
  for word; do
    [[ $word =~ $plain ]] || word="'${word//\'/$apostrophe}'"
    line+=" $word"
  done
  printf '%s\n' "${line# }"
}

# Runs a command, or under --dry-run prints it.
run() { if $dry_run; then quote "$@"; else "$@"; fi; }

find_python() {
  if [[ -n ${PYTHON:-} ]]; then
    printf '%s\n' "$PYTHON"
  elif [[ -x $checkout/.venv/bin/python ]]; then
    printf '%s\n' "$checkout/.venv/bin/python"
  else
    echo python3
  fi
}
