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
_OTHER_TEXT_NAMES = (
    *("selftext", "rezension", "bewertungstext", "kommentar", "inhalt", "avis", "commentaire"),
    *("texte", "texto", "comentario", "comentário", "reseña", "opinión", "recensione", "commento"),
    *("testo", "recensie", "opinia", "yorum", "отзыв", "текст", "レビュー", "本文", "评论", "리뷰"),
)
_RATING_CORES = (
    *(*RATING_NAMES[:-1], "overallrating", "ratingvalue", "ratingscore", "ratingstars", "star"),
    *("ratings", "starsrating", "bubblerating", "numberofstars", "overallscore", "score", "sterne"),
    *("bewertung", "note", "étoiles", "puntuación", "calificación", "valoración", "estrellas"),
    *("valutazione", "voto", "stelle", "nota", "avaliação", "beoordeling", "ocena", "puan"),
    *("оценка", "рейтинг", "評価", "评分", "評分", "평점", "별점"),
)
_TITLE_CORES = (
    *("title", "headline", "heading", "summary", "subject", "titel", "überschrift", "titre"),
    *("título", "titulo", "titolo", "заголовок", "タイトル", "标题", "제목"),
)
# These words only say whose text or rating it is, as in "My Rating" or "review_title".
_OWNERS = {"my", "your", "user", "customer", "guest", "reviewer", "review", "reviews", "full"}
_REPLY_WORDS = {
    *("reply", "replies", "response", "answer", "developer", "owner", "management", "antwort"),
    *("réponse", "respuesta", "risposta", "resposta", "ответ", "返信", "回复", "답변"),
}
PRAISE_WORDS = {
    *("liked", "like", "likes", "pros", "pro", "positive", "positives", "good", "advantages"),
    *("vorteile", "positiv", "positif", "avantages", "positivo", "ventajas", "достоинства", "优点"),
}
COMPLAINT_WORDS = {
    *("disliked", "dislike", "dislikes", "cons", "con", "negative", "negatives", "bad", "contra"),
    *("disadvantages", "nachteile", "negativ", "négatif", "inconvénients", "negativo", "contras"),
    *("desventajas", "недостатки", "缺点"),
}
_STRONG = {*TEXT_NAMES, *LABEL_NAMES, *RATING_NAMES}
_IDENTIFIER = re.compile(r"(?i)(.*[ _])?(id|index|date|time|timestamp|annotator)|unnamed_\d+|.*_at")


def plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def words(name: str) -> list[str]:
    """Splits a name, and leaves out a namespace such as "im:" and a remark in brackets."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|^[a-z]+:(?=\w)|\(.*\)", " ", name)
    return re.findall(r"[^\W_]+", spaced.casefold())


def _core(name: str) -> str:
    return "".join(word for word in words(name) if word not in _OWNERS)


def says_review(name: str) -> bool:
    return bool({"review", "reviews"} & {*words(name)})


def is_body_name(name: str) -> bool:
    """Returns whether a name is a longer or a foreign form of a usual name for the text."""
    usual = (*TEXT_NAMES, *_OTHER_TEXT_NAMES, *(("", "description") if says_review(name) else ()))
    return _core(name) in usual


def is_title_name(name: str) -> bool:
    return _core(name) in _TITLE_CORES


def is_reply_name(name: str) -> bool:
    return bool(_REPLY_WORDS & {*words(name)})


def rating_rank(name: str) -> tuple[int, bool] | None:
    """Ranks names for a rating, lowest first. Beside "My Rating", "Rating" is the product's."""
    if _core(name) not in _RATING_CORES:
        return None
    return _RATING_CORES.index(_core(name)), _OWNERS.isdisjoint(words(name))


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
