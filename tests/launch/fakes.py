"""Plays the programs that the launch scripts call. They start hundreds of times, so import little.

Each call is recorded in $FAKE_WORLD/calls.jsonl. plan.json there says what goes wrong; see `World.plan`.
"""

import json
import os
import signal
import sys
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


def gcloud(args: list[str]) -> int:
    match args[2:]:
        case ["queued-resources", "list", *_]:
            print("someone-elses\tACTIVE\t")
            if TPU.exists():
                name, state, owner = ((TPU / field).read_text() for field in ("name", "state", "owner"))
                print(name, state, owner, sep="\t")
                if state == "WAITING_FOR_RESOURCES":
                    set_tpu_state(PLAN.get("provisions_as", "ACTIVE"))
        case ["queued-resources", "create", name, *_]:
            for folder in (TPU, *HOMES):
                folder.mkdir(parents=True)
            (TPU / "name").write_text(name)
            (TPU / "owner").write_text(option(args, "--labels").removeprefix("hrn_jax_owner="))
            set_tpu_state("WAITING_FOR_RESOURCES")
        case ["queued-resources", "describe", *_]:
            print("message: no capacity in this zone")
        case ["queued-resources", "delete", _, "--force", *_]:
            for folder in (TPU, *HOMES):
                folder.rename(WORLD / f"deleted-{os.getpid()}-{folder.name}")
        case ["tpu-vm", "scp", source, target, "--worker=all", *_]:
            for home in HOMES:
                (home / target.partition(":")[2]).write_bytes(Path(source).read_bytes())
        case ["tpu-vm", "ssh", _, "--worker=all", *_]:
            return ssh(option(args, "--command"))
        case _:
            sys.exit(f"gcloud: unexpected {args}")
    return 0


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
    with (WORLD / f"runs-of-{Path.home().name}").open("a") as runs:
        earlier = runs.tell()
        runs.write(".")
    outcomes = PLAN.get("train", [])
    match outcomes[earlier] if earlier < len(outcomes) else 0:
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
    return os.spawnvp(os.P_WAIT, args[start], args[start:])


def scontrol(_: list[str]) -> int:
    (WORLD / "requeued").touch()
    return 0


def main(program: str, *args: str) -> None:
    with (WORLD / "calls.jsonl").open("a") as calls:
        calls.write(json.dumps({"program": program, "args": args, "env": dict(os.environ)}) + "\n")
    if any(words in " ".join([program, *args]) for words in PLAN.get("fail", [])):
        sys.exit(f"{program}: planned failure")
    programs = {play.__name__: play for play in (gcloud, uv, python3, python, sbatch, srun, scontrol)}
    sys.exit(programs[program](list(args)) if program in programs else 0)
