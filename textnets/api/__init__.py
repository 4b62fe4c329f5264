"""One function for each command. Each returns what `--json` prints.

Ray and MLflow take seconds to import, so a command that can do without them imports them late.
"""
