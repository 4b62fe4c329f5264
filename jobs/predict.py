"""`textnets predict` as a Ray job. It takes that command's arguments."""

import sys

from textnets.cli import main

main(["predict", *sys.argv[1:]])
