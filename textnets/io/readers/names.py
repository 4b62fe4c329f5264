"""The usual names of columns."""

import re

# In order of preference, lower case, without spaces or underscores.
TEXT_NAMES = (
    *("reviewtext", "reviewbody", "text", "verifiedreviews", "review", "reviews", "sentence"),
    *("content", "body", "comment", "comments", "commenttext", "message", "tweet", "document"),
)
WEAK_TEXT_NAMES = ["title", "headline", "description", "question", "summary"]
LABEL_NAMES = (
    *("label", "labels", "class", "category", "productcategory", "sentiment", "polarity"),
    *("tag", "topic", "target", "intent", "feedback", "cats"),
)
LABEL_SET_NAMES = ("textlabels", "labels", "tags", "topics", "categories", "classes")
RATING_NAMES = ["overall", "rating", "starrating", "stars", "score"]
_STRONG = {*TEXT_NAMES, *LABEL_NAMES, *RATING_NAMES}
_IDENTIFIER = re.compile(r"(?i)(.*[ _])?(id|index|date|time|timestamp|annotator)|unnamed_\d+|.*_at")


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def is_strong_name(name: str) -> bool:
    return plain(name) in _STRONG


def is_known_name(name: str) -> bool:
    return is_strong_name(name) or plain(name) in (*WEAK_TEXT_NAMES, "id")


def is_name_like(name: str) -> bool:
    """Whether it has a word that names columns and hardly ever a class."""
    words = r"_|\b(name|type|kind|group|team|department|code|subject|query|utterance|input)\b"
    return is_known_name(name) or bool(re.search(words, name.lower()))


def is_text_name(name: str) -> bool:
    return plain(name) in (*TEXT_NAMES, *WEAK_TEXT_NAMES)


def is_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(name))
