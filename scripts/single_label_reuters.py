"""Writes the Reuters documents that have one label, in classes of at least two, as JSON lines.

python scripts/single_label_reuters.py reuters.zip > reuters-single.jsonl
"""

import json
import sys
import zipfile
from collections import Counter

with zipfile.ZipFile(sys.argv[1]) as archive:
    listed = (line.split() for line in archive.read("reuters/cats.txt").decode().splitlines())
    single = {path: labels[0] for path, *labels in listed if len(set(labels)) == 1}
    sizes = Counter(single.values())
    for path, label in single.items():
        if sizes[label] >= 2:
            print(
                json.dumps(
                    {"text": archive.read(f"reuters/{path}").decode("latin-1"), "label": label}
                )
            )
