"""The command line: install the SQL, then listen."""

import argparse
import gc
import logging
import sys

from standin import install, listener, memory, patches
from standin.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(prog="standin", description="An Oracle stand-in for tests.")
    parser.add_argument("--postgres", required=True, metavar="URL", help="a superuser's URL")
    parser.add_argument("--port", required=True, type=int)
    parser.add_argument("--user", required=True)
    parser.add_argument("--password", required=True)
    parser.add_argument("--presents", choices=["23ai", "12.1"], default="23ai")
    parser.add_argument("--encryption", choices=["accepted", "required"], default="accepted")
    parser.add_argument("--verbose", action="store_true", help="log every statement")
    arguments = vars(parser.parse_args())

    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    logging.getLogger("standin").setLevel("DEBUG" if arguments.pop("verbose") else "INFO")
    # psycopg warns about every failed statement in a pipeline.
    logging.getLogger("psycopg").setLevel(logging.ERROR)

    settings = Settings(**arguments)
    patches.apply(settings)
    install.install(settings)
    memory.install()
    # The collector would otherwise walk a large result again and again while it grows.
    gc.freeze()
    gc.set_threshold(100_000)
    # Oracle's sessions run side by side. By default one would hold up another for 5 ms at a time.
    sys.setswitchinterval(0.0002)
    listener.serve(settings)


if __name__ == "__main__":
    main()
