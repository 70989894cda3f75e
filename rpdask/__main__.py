"""`python -m rpdask` is the `rpdask` command."""

from rpdask.cli.main import main

if __name__ == "__main__":
    main(prog_name="rpdask")
