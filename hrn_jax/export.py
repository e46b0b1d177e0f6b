"""Writes a trained model as a small folder that can be shared."""

import argparse
from collections.abc import Sequence

from hrn_jax.console import log, run_command
from hrn_jax.files import resolve_path
from hrn_jax.flags import check_output_folder
from hrn_jax.storage.workdir import Workdir


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("hrn_jax.export", description=__doc__)
    parser.add_argument("--workdir", required=True)
    parser.add_argument("--out", required=True, help="a new or empty folder")
    flags = parser.parse_args(argv)

    check_output_folder(flags.out)

    from hrn_jax.inference.exporting import export_model  # JAX is imported once the flags are known to be good.

    export_model(Workdir(flags.workdir), resolve_path(flags.out))
    log.info(f"Exported to {flags.out}.")


if __name__ == "__main__":
    run_command(main)
