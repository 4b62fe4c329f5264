"""`textnets pipeline` as a Ray job. It takes that command's arguments."""

import sys

from textnets.cli import main

main(["pipeline", *sys.argv[1:]])
