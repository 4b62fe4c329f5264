"""`textnets tune` as a Ray job. It takes that command's arguments."""

import sys

from textnets.cli import main

main(["tune", *sys.argv[1:]])
