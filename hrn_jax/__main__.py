"""Multi-defendant legal judgment prediction. `hrn-jax COMMAND ...` is the same as `python -m hrn_jax.COMMAND ...`."""

import argparse
import gc
import runpy
import signal
import sys

COMMANDS = {
    "extract": "turn whole judgments into labelled cases",
    "check": "describe case files, and list what in them would mislead",
    "train": "train a model, or resume its training",
    "eval": "score a model, or a prediction file, against labelled cases",
    "compare": "print a results table from finished runs",
    "predict": "predict each defendant's judgment from cases or from a document",
    "serve": "keep a model warm behind a page and a JSON API",
    "export": "write a trained model as a small folder that can be shared",
}


def main() -> None:
    if signal.getsignal(signal.SIGINT) == signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C during the command's imports needs no traceback.
    parser = argparse.ArgumentParser(
        prog="hrn-jax", description=__doc__, epilog="`hrn-jax COMMAND --help` lists a command's flags."
    )
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    command = parser.parse_args(sys.argv[1:2] or ["--help"]).command
    del sys.argv[1]
    gc.disable()  # Imports make no garbage. `run_command` enables it again.
    runpy.run_module(f"hrn_jax.{command}", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
