"""Spelling a word that a vocabulary lacks with its pieces. Stored models depend on this."""

from collections.abc import Container

INSIDE = "##"  # begins the name of a piece that continues a word. No token can begin so.
LONGEST_PIECE, MOST_PIECES = 20, 8


def continues_word(piece: str) -> bool:
    return piece.startswith(INSIDE) and piece != INSIDE


def pieces_of(word: str, vocabulary: Container[str]) -> list[str]:
    """Takes the longest piece that fits, again and again, and skips a character where none does."""
    if word in vocabulary:
        return [word]
    pieces: list[str] = []
    start, length = 0, min(len(word), LONGEST_PIECE * MOST_PIECES)
    while start < length and len(pieces) < MOST_PIECES:
        mark = INSIDE if start else ""
        for end in range(min(length, start + LONGEST_PIECE), start, -1):
            if (piece := mark + word[start:end]) in vocabulary:
                pieces.append(piece)
                break
        start = end  # After a search that found nothing, this is the next character.
    return pieces
