"""Splitting captions into words, and the vocabulary that numbers them.

A vocabulary is its words with spaces between. Its version says how text is split, which a trained model depends on:

1. With no marker: at everything but letters and digits. That is right for most text in alphabets.
2. After the marker `<v2>`: accents and vowel signs stay in their words, and scripts without spaces go by characters.
"""

import collections
import functools
import re
import unicodedata

_MARKER = "<v2>"
_MOST_BYTES = 50_000  # it is kept in the run's config, whose size is limited
_PADDING, _UNKNOWN = 0, 1
_UNSPACED_SCRIPTS = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


def words_of(text: str) -> list[str]:
    words: list[str] = []
    in_word = False
    takes_letters = False
    for character in unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()):
        category = unicodedata.category(character)
        if character.isalnum() or character == "_":
            stands_alone = unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
            if in_word and takes_letters and not stands_alone:
                words[-1] += character
            else:
                words.append(character)
            in_word = True
            takes_letters = not stands_alone
        elif category.startswith("M") and in_word:  # an accent or a vowel sign
            words[-1] += character
        elif category != "Cf":  # joiners and soft hyphens are invisible, and end no word
            in_word = False
    return words


def _version_1_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def make_vocabulary(texts: list[str]) -> str:
    """The commonest words that fit, under the lowest version that splits these texts well."""
    sentences = [words_of(text) for text in texts]
    words, size = [], 0
    for word, _ in collections.Counter(word for sentence in sentences for word in sentence).most_common():
        size += len(word.encode()) + 1
        if size > _MOST_BYTES:
            break
        words.append(word)
    if sentences == [_version_1_words(text) for text in texts]:
        return " ".join(sorted(words))
    return " ".join([_MARKER, *sorted(words)])


def word_numbers(text: str, vocabulary: str, length: int) -> list[int]:
    """The first `length` words. 0 pads the start, 1 is an unknown word, and the vocabulary counts from 2."""
    known = _numbered(vocabulary)

    def look_up(words: list[str]) -> list[int]:
        return [known.get(word, _UNKNOWN) for word in words]

    if _MARKER in known:
        numbers = look_up(words_of(text))
    else:
        # The model learned accents as its captions stored them, joined to their letters or apart.
        as_typed = look_up(_version_1_words(text))
        joined = look_up(_version_1_words(unicodedata.normalize("NFC", text)))
        numbers = joined if joined.count(_UNKNOWN) < as_typed.count(_UNKNOWN) else as_typed
    numbers = numbers[:length]
    return [_PADDING] * (length - len(numbers)) + numbers


@functools.lru_cache(maxsize=4)
def _numbered(vocabulary: str) -> dict[str, int]:
    return {word: number for number, word in enumerate(vocabulary.split(), start=2)}
