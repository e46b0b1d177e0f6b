#!/usr/bin/env bash
# Trains on one NVIDIA GPU of this machine. Ctrl-C saves and stops; the same command resumes.
#
#   gpu.sh [OPTIONS] -- --config=base [TRAIN_ARGS]
#   gpu.sh --install
#
#   --install   first install the CUDA build, into $PYTHON or else the checkout's .venv
#   --gpu=N     which GPU, as nvidia-smi numbers them (default: the first in $CUDA_VISIBLE_DEVICES, else 0)
#   --dry-run   print the commands and run none

# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

gpu=${CUDA_VISIBLE_DEVICES:-0} install=false
gpu=${gpu%%,*}
while (($#)); do
  case $1 in
    --gpu=*) gpu=${1#*=} ;;
    --install) install=true ;;
    --dry-run) dry_run=true ;;
    -h | --help) show_help ;;
    --) shift && break ;;
    *) unknown_option "$1" ;;
  esac
  shift
done

python=$(find_python)
if $install; then
  python=${PYTHON:-$checkout/.venv/bin/python}
  [[ -n ${PYTHON:-} || -x $python ]] || run python3 -m venv "$checkout/.venv"
  run "$python" -m pip install -c "$checkout/constraints.txt" -e "${checkout}[cuda]"
  (($#)) || exit 0
fi

(($#)) || die "give train's arguments after --, such as: -- --config=base"
run nvidia-smi --id="$gpu" --query-gpu=name,memory.total --format=csv,noheader >&2 ||
  die "GPU $gpu was not found. Check the NVIDIA driver, or choose another with --gpu."
# Naming the platform makes a missing CUDA build an error, where JAX would fall back to the CPU.
run exec env CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES="$gpu" JAX_PLATFORMS=cuda,cpu \
  "$python" -m hrn_jax.train "$@"
