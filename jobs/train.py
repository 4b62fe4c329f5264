"""`textnets train` as a Ray job. It takes that command's arguments."""

import sys

from textnets.cli import main

main(["train", *sys.argv[1:]])
