#!/usr/bin/env bash
# Trains HRN and its five ablations one after another, then prints the table that compares them.
# Ctrl-C saves and stops. The same command resumes, and trains no finished run again.
#
#   experiments.sh [OPTIONS] [-- OVERRIDES]
#
#   --config=CONFIG  a shipped config's name, or a file (default base)
#   --seeds=0,1,2    default 0
#   --root=DIR       holds one work directory per run, NAME-seedS (default runs/<config's name>-experiments)
#   --dry-run        prepare the data, and list the runs with their steps and the disk they need
#
# OVERRIDES, such as --config.train.epochs=3, go to every run. Runs $PYTHON, else the checkout's .venv.

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

readonly VARIANTS=(hrn no_relationships no_circumstances no_forward no_backward no_chain)
readonly ROW='%-28s %10s %10s %10s\n'

# Runs `python -m hrn_jax.$1`. In the background, because bash would hold SIGTERM back until a foreground child ends.
hrn() {
  local status=0 stopping=false
  (trap - INT && exec "$python" -m "hrn_jax.$1" "${@:2}") &
  trap 'stopping=true; kill -TERM $! 2>/dev/null || true' TERM
  trap 'stopping=true' INT # The terminal sends Ctrl-C to the child itself.
  wait $! || status=$?
  if $stopping; then wait || true; fi
  trap - TERM INT
  if $stopping || ((status == SAVED_AND_STOPPED)); then
    say "stopped. The same command resumes."
    exit "$SAVED_AND_STOPPED"
  fi
  ((status == 0)) || { say "$1 failed with status $status." && exit "$status"; }
}

train() {
  local variant=${1%-seed*} seed=${1##*-seed} ablation=''
  [[ $variant == hrn ]] || ablation=--ablation=$variant
  hrn train --config="$config" ${ablation:+"$ablation"} --config.seed="$seed" --workdir="$root/$1" "${@:2}"
}

json_count() {
  [[ $2 =~ \"$1\":\ *([0-9]+) ]] || die "train --dry_run did not report $1."
  echo "${BASH_REMATCH[1]}"
}

# shellcheck disable=SC2059  # ROW is a constant.
print_row() { printf "$ROW" "$@"; }

gigabytes() { awk -v bytes="$1" 'BEGIN { printf "%.2f GB", bytes / 1e9 }'; }

list_runs() {
  local run plan steps steps_done bytes all_steps=0 all_done=0 all_bytes=0 rows=()
  for run in "${runs[@]}"; do
    plan=$(train "$run" "$@" --dry_run)
    steps=$(json_count steps "$plan")
    steps_done=$(json_count steps_done "$plan")
    bytes=$(json_count disk_bytes "$plan")
    rows+=("$run" "$steps" "$steps_done" "$(gigabytes "$bytes")")
    all_steps=$((all_steps + steps)) all_done=$((all_done + steps_done)) all_bytes=$((all_bytes + bytes))
  done
  print_row run steps "done" disk "${rows[@]}" total "$all_steps" "$all_done" "$(gigabytes "$all_bytes")"
}

run_all() {
  local run seed workdirs=()
  for run in "${runs[@]}"; do
    workdirs+=("$root/$run")
    say "run ${#workdirs[@]} of ${#runs[@]}: $root/$run"
    train "$run" "$@" >&2 # Standard output is for the table alone.
  done
  for seed in "${seeds[@]}"; do hrn eval --workdir="$root/hrn-seed$seed" --gold_first_level >&2; done
  hrn compare "${workdirs[@]}"
}

config=base seed_list=0 root=''
while (($#)); do
  case $1 in
    --config=*) config=${1#*=} ;;
    --seeds=*) seed_list=${1#*=} ;;
    --root=*) root=${1#*=} ;;
    --dry-run) dry_run=true ;;
    -h | --help) show_help ;;
    --) shift && break ;;
    *) unknown_option "$1" ;;
  esac
  shift
done

for override; do
  case ${override%%=*} in
    --config | --config.seed | --workdir | --ablation)
      die "${override%%=*} is set for each run by this script. Use --config, --seeds or --root before --."
      ;;
  esac
done
[[ $seed_list =~ ^[0-9]+(,[0-9]+)*$ ]] || die "--seeds takes whole numbers, such as --seeds=0,1,2."
[[ -z $(tr , '\n' <<<"$seed_list" | sort -n | uniq -d) ]] || die "--seeds names a seed twice."
IFS=, read -ra seeds <<<"$seed_list"
python=$(find_python)
root=${root:-runs/$(basename "$config" .py)-experiments}
root=${root%/}

# Seed by seed, so that every variant has one result before any has two.
runs=()
for seed in "${seeds[@]}"; do
  for variant in "${VARIANTS[@]}"; do runs+=("$variant-seed$seed"); done
done
if $dry_run; then list_runs "$@"; else run_all "$@"; fi
