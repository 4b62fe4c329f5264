"""`textnets probe` as a Ray job. It takes that command's arguments."""

import sys

from textnets.cli import main

main(["probe", *sys.argv[1:]])
