"""Fetching the public corpora from their publishers, resuming where a download stopped."""

import logging
import os
from pathlib import Path

import requests
import urllib3

from textnets.errors import RunError, UserError, redact, suggest
from textnets.io.outputs import Outputs
from textnets.io.progress import progress_bar
from textnets.io.storage import Location

logger = logging.getLogger(__name__)

_AMAZON = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_{}_5.json.gz"
_GITHUB = "https://raw.githubusercontent.com"
AMAZON_CATEGORIES = (
    *("Amazon_Instant_Video", "Apps_for_Android", "Automotive", "Baby", "Beauty", "Books"),
    *("CDs_and_Vinyl", "Cell_Phones_and_Accessories", "Clothing_Shoes_and_Jewelry"),
    *("Digital_Music", "Electronics", "Grocery_and_Gourmet_Food", "Health_and_Personal_Care"),
    *("Home_and_Kitchen", "Kindle_Store", "Movies_and_TV", "Musical_Instruments"),
    *("Office_Products", "Patio_Lawn_and_Garden", "Pet_Supplies", "Sports_and_Outdoors"),
    *("Tools_and_Home_Improvement", "Toys_and_Games", "Video_Games"),
)
ADDRESSES = {
    "amazon": [_AMAZON.format(category) for category in AMAZON_CATEGORIES],
    **{f"amazon:{category}": [_AMAZON.format(category)] for category in AMAZON_CATEGORIES},
    "stackoverflow": [
        f"{_GITHUB}/jacoxu/StackOverflow/master/rawText/{part}_StackOverflow.txt"
        for part in ("title", "label")
    ],
    "reuters": [f"{_GITHUB}/nltk/nltk_data/gh-pages/packages/corpora/reuters.zip"],
    "sst2": [
        f"{_GITHUB}/openai/generating-reviews-discovering-sentiment/master/data/{split}_binary_sent.csv"
        for split in ("train", "dev", "test")
    ],
}
ATTEMPTS = 4


def _continue(url: str, partial: Path) -> None:
    # Not pooch: it starts a broken download again from the first byte.
    version_file = partial.with_suffix(".version")
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity"}
    if have:
        headers["Range"] = f"bytes={have}-"
        if version_file.exists():  # if the file has changed since, the server sends all of it
            headers["If-Range"] = version_file.read_text()
    with requests.get(url, headers=headers, stream=True, timeout=60) as response:
        if response.status_code == requests.codes.range_not_satisfiable:
            partial.unlink()
        response.raise_for_status()
        if response.status_code != requests.codes.partial_content:
            have = 0
        if version := response.headers.get("Last-Modified") or response.headers.get("ETag"):
            version_file.write_text(version)
        total = have + int(response.headers.get("Content-Length", 0))
        with (
            partial.open("ab" if have else "wb") as file,
            progress_bar(url.rpartition("/")[2], total or 1) as update,
        ):
            while block := response.raw.read(2**16, decode_content=False):
                have += file.write(block)
                update(have if total else 0, f"{have / 1e6:.1f} MB")
    version_file.unlink(missing_ok=True)


def _fetch(url: str, target: Path) -> None:
    partial = target.with_name(f".{target.name}.download")
    for attempt in range(1, ATTEMPTS + 1):
        try:
            _continue(url, partial)
        except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
            if attempt == ATTEMPTS:
                raise RunError(
                    redact(
                        f"Could not download {url}: {error}\nRun the command again to continue, or "
                        "set TEXTNETS_MIRROR to the address of a folder that holds the file."
                    )
                ) from None
        else:
            if not target.exists():  # A file that has appeared meanwhile is kept too.
                partial.replace(target)
            partial.unlink(missing_ok=True)
            return


def download(name: str, folder: Location) -> list[Path]:
    if not folder.is_local:
        raise UserError(
            "A download can only be resumed on a local disk. Give --out a local folder."
        )
    if name not in ADDRESSES:
        raise UserError(f"There is no corpus called {name}. {suggest(name, ADDRESSES)}")
    Outputs.claim(folder, [url.rpartition("/")[2] for url in ADDRESSES[name]], overwrite=True)
    (out := Path(folder.path)).mkdir(parents=True, exist_ok=True)
    targets = []
    for url in ADDRESSES[name]:
        target = out / url.rpartition("/")[2]
        if target.exists():
            logger.info("Keeping %s, which is already there.", target)
        else:
            mirror = os.environ.get("TEXTNETS_MIRROR")
            _fetch(f"{mirror.rstrip('/')}/{target.name}" if mirror else url, target)
        targets.append(target)
    return targets
