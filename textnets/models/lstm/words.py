"""Where words end in a stream of bytes. Stored dictionaries depend on every detail here."""

import numpy as np

_BYTES = np.arange(256)
IS_SPACE = _BYTES <= 0x20
_IS_LETTER = np.array([byte >= 0x80 or chr(byte).isalnum() for byte in range(256)])
_IS_MARK = ~IS_SPACE & ~_IS_LETTER
# From this byte on, UTF-8 begins punctuation, emoji and the scripts of East Asia.
_STANDS_ALONE = _BYTES >= 0xE2
# By (byte, next byte). A punctuation mark is a word of its own.
ENDS_WORD = _IS_MARK[:, None] | (_IS_LETTER[:, None] & (~_IS_LETTER | _STANDS_ALONE))


def word_bounds(framed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each word's first byte, and the byte after it."""
    after = np.flatnonzero(ENDS_WORD[framed[:-1], framed[1:]]) + 1
    visible = np.flatnonzero(~IS_SPACE[framed])
    return visible[np.searchsorted(visible, np.append(0, after)[:-1])], after
