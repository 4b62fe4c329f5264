"""A text's sentences, as a dictionary of sentences reads them."""

from textnets.corpus.framing import clean

MOST_CHARS, MOST_SENTENCE_CHARS = 8192, 400


def sentences_of(text: str) -> list[str]:
    """Those without a letter are left out. English's rules also know other scripts' full stops."""
    import sentencex

    lines = map(clean, text[:MOST_CHARS].splitlines())
    found = (sentence.strip() for line in lines for sentence in sentencex.segment("en", line))
    return [own[:MOST_SENTENCE_CHARS] for own in found if any(map(str.isalpha, own))]
