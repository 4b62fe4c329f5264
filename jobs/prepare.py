"""`textnets prepare` as a Ray job. It takes that command's arguments."""

import sys

from textnets.cli import main

main(["prepare", *sys.argv[1:]])
