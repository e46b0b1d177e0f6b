"""Plays the programs that the launch scripts call. They start hundreds of times, so import little.

Each call is recorded in $FAKE_WORLD/calls.jsonl. plan.json there says what goes wrong; see `World.plan`.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

WORLD = Path(os.environ["FAKE_WORLD"])
PLAN = json.loads((WORLD / "plan.json").read_text())
TPU = WORLD / "tpu"
HOMES = [WORLD / "hosts" / str(host) for host in range(PLAN.get("hosts", 1))]
SECONDS_BEFORE_GIVING_UP = 60  # So that a broken test leaves no process behind.


def option(args: list[str], name: str) -> str:
    """The last value given, which is the one that sbatch takes."""
    return [arg.partition("=")[2] for arg in args if arg.startswith(f"{name}=")][-1]


def set_tpu_state(state: str) -> None:
    (TPU / f"state.{os.getpid()}").write_text(state)
    os.replace(TPU / f"state.{os.getpid()}", TPU / "state")


def count(event: str) -> int:
    """How many times the event has happened before."""
    with (WORLD / event).open("a") as tally:
        earlier = tally.tell()
        tally.write(".")
    return earlier


def planned(key: str, earlier: int, default: object) -> object:
    outcomes = PLAN.get(key, [])
    return outcomes[earlier] if earlier < len(outcomes) else default


def gcloud(args: list[str]) -> int:
    if args[0] == "alpha":
        args = args[1:]
    elif "--tunnel-through-iap" in args:
        sys.exit("gcloud: --tunnel-through-iap is only in alpha")
    if args[2] == "tpu-vm" and not can_connect(args):
        sys.exit("gcloud: could not connect")
    match args[2:]:
        case ["queued-resources", "list", *_]:
            print("someone-elses\tACTIVE\t")
            if TPU.exists():
                name, state, owner = ((TPU / field).read_text() for field in ("name", "state", "owner"))
                print(name, state, owner, sep="\t")
                if state == "WAITING_FOR_RESOURCES":
                    set_tpu_state((TPU / "outcome").read_text())
                elif state == "PROVISIONING" and PLAN.get("ready"):
                    set_tpu_state("ACTIVE")
        case ["queued-resources", "create", name, *_]:
            create(name, args)
        case ["queued-resources", "describe", *_]:
            print("message: no capacity in this zone")
        case ["queued-resources", "delete", _, "--force", *_]:
            if (TPU / "state").read_text() == "PROVISIONING":
                sys.exit("gcloud: a queued resource cannot be deleted in state PROVISIONING")
            print("Deleted.", file=sys.stderr, flush=True)
            for folder in (TPU, *HOMES):
                folder.rename(WORLD / f"deleted-{os.getpid()}-{folder.name}")
        case ["tpu-vm", "scp", source, target, "--worker=all", *_]:
            for home in HOMES:
                copy = home / target.partition(":")[2]
                copy.touch(Path(source).stat().st_mode)  # Like scp, it gives only a new file the source's mode.
                copy.write_bytes(Path(source).read_bytes())
        case ["tpu-vm", "ssh", _, "--worker=all", *_]:
            return ssh(option(args, "--command"))
        case _:
            sys.exit(f"gcloud: unexpected {args}")
    return 0


def create(name: str, args: list[str]) -> None:
    outcome = planned("requests", count("requests"), "ACTIVE")
    if outcome == "refused":
        sys.exit("gcloud: There is no more capacity in the zone")
    for folder in (TPU, *HOMES):
        folder.mkdir(parents=True)
    labels = dict(label.split("=") for label in option(args, "--labels").split(","))
    (TPU / "name").write_text(name)
    (TPU / "owner").write_text(labels["hrn_jax_owner"])
    (TPU / "outcome").write_text("ACTIVE" if outcome == "unanswered" else outcome)
    if "--internal-ips" in args:
        (TPU / "private").touch()
    set_tpu_state("WAITING_FOR_RESOURCES")
    if outcome == "unanswered":
        sys.exit("gcloud: the connection timed out")


def can_connect(args: list[str]) -> bool:
    return not (TPU / "private").exists() or "--internal-ip" in args or "--tunnel-through-iap" in args


def ssh(command: str) -> int:
    """Runs the command in a shell on each host, with none of the caller's variables."""
    kept = {name: os.environ[name] for name in ("PATH", "FAKE_WORLD")}
    login = ["sh", "-c", f"cd || exit; {command}"]
    return max([os.spawnvpe(os.P_WAIT, "sh", login, {**kept, "HOME": str(home)}) for home in HOMES])


def uv(args: list[str]) -> int:
    if args[0] == "venv":
        install_fake("python", Path(args[-1]))
    return 0


def python3(args: list[str]) -> int:
    """The system's interpreter, which only bootstraps."""
    if args[:2] == ["-m", "venv"]:
        install_fake("python", Path(args[2]))
    else:
        install_fake("uv", Path(args[args.index("--target") + 1]))
    return 0


def install_fake(program: str, prefix: Path) -> None:
    (prefix / "bin").mkdir(parents=True)
    (prefix / "bin" / program).symlink_to(WORLD / "programs" / program)


def python(args: list[str]) -> int:
    print(f"output of {args[1]}" if "--dry_run" not in args else json.dumps(PLAN["dry_run"]), flush=True)
    if args[1] != "hrn_jax.train":
        return 0
    # The host's name survives the TPU's deletion, and so does this count of its runs.
    match planned("train", count(f"runs-of-{Path.home().name}"), 0):
        case "SIGTERM" | "SIGKILL" as name:
            os.kill(os.getpid(), signal.Signals[name])
            return 1
        case "wait":
            return wait_for_signal()
        case "preempt":
            if Path.home() == HOMES[-1]:
                set_tpu_state("SUSPENDED")
            return 75
        case status:
            return status


def wait_for_signal() -> int:
    signals = {signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    (WORLD / f"waiting-{os.getpid()}").touch()
    received = signal.sigtimedwait(signals, SECONDS_BEFORE_GIVING_UP)
    print("saved" if received else "never signalled", flush=True)
    (WORLD / f"waiting-{os.getpid()}").unlink()
    return 75


def sbatch(args: list[str]) -> int:
    """Runs the job at once, and again each time it is requeued."""
    gpus = [arg.partition("=")[2] for arg in args if arg.startswith(("--gpus=", "--gpus-per-"))]
    gpus += [arg.partition("gpu:")[2].partition(",")[0] for arg in args if arg.startswith("--gres=") and "gpu:" in arg]
    if len({request.rpartition(":")[0] for request in gpus}) > 1:
        sys.exit("sbatch: error: Invalid GRES specification (with and without type identification)")
    memory = {arg.partition("=")[0] for arg in args} & {"--mem", "--mem-per-cpu", "--mem-per-gpu"}
    if len(memory) > 1:
        sys.exit("sbatch: fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.")
    for restarts in range(100):
        job = {"SLURM_JOB_ID": "42", "SLURM_NTASKS": option(args, "--ntasks"), "SLURM_RESTART_COUNT": str(restarts)}
        job["SLURM_CPUS_PER_TASK"] = option(args, "--cpus-per-task")
        status = os.spawnvpe(os.P_WAIT, "sh", ["sh", "-c", option(args, "--wrap")], {**os.environ, **job})
        if not (WORLD / "requeued").exists():
            break
        (WORLD / "requeued").unlink()
    print(f"job ended with status {status}")
    return 0


def srun(args: list[str]) -> int:
    if PLAN.get("cancelled"):
        os.kill(os.getppid(), signal.SIGTERM)
    start = next(index for index, arg in enumerate(args) if not arg.startswith("--"))
    status = os.spawnvp(os.P_WAIT, args[start], args[start:])
    return status if status >= 0 else 128 - status


def squeue(_: list[str]) -> int:
    end = time.localtime(time.time() + PLAN.get("seconds_left", 3600))
    print(PLAN.get("job_state", "RUNNING"), time.strftime(os.environ.get("SLURM_TIME_FORMAT", "%FT%T"), end))
    return 0


def scontrol(_: list[str]) -> int:
    (WORLD / "requeued").touch()
    return 0


def main(program: str, *args: str) -> None:
    with (WORLD / "calls.jsonl").open("a") as calls:
        calls.write(json.dumps({"program": program, "args": args, "env": dict(os.environ)}) + "\n")
    if any(words in " ".join([program, *args]) for words in PLAN.get("fail", [])):
        sys.exit(f"{program}: planned failure")
    programs = {play.__name__: play for play in (gcloud, uv, python3, python, sbatch, srun, squeue, scontrol)}
    sys.exit(programs[program](list(args)) if program in programs else 0)
