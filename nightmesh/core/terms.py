"""The words that a text is matched by. Chinese has no spaces, so it is matched by pairs of characters."""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

import snowballstemmer

HAN = re.compile(r"[\u3400-\u9fff]+")
WORD = re.compile(r"[^\W_\u3400-\u9fff]+")
# Single characters such as 在 and 会 also begin real words, so only these are cut out.
CHINESE_FILLER = re.compile(r"我们|什么|哪里|哪儿|哪个|多少|怎么|请问|一下|[我你的了吗呢吧啊是哪谁]")
ENGLISH_FILLER = frozenset(
    """a about again am an and any are as at be been but by can could d did do does for from had has have he her him
    his how i if in is it its ll m me my of on or our please re s she should so t tell that the their them there they
    this to ve was we were what when where which who whom whose why will with would you your""".split()  # noqa: SIM905
)


def folded(text: str) -> str:
    """A normal form, in which case, character width, spacing and closing punctuation make no difference."""
    spaced = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".!。 ")
    return re.sub(rf" (?={HAN.pattern})|(?<=[\u3400-\u9fff]) ", "", spaced)


def is_chinese(text: str) -> bool:
    return HAN.search(text) is not None


def terms_of(text: str) -> list[str]:
    text = folded(text)
    terms = [_stem(word) for word in WORD.findall(text) if word not in ENGLISH_FILLER]
    for run in HAN.findall(CHINESE_FILLER.sub(" ", text)):
        terms += ["".join(pair) for pair in pairwise(run)] or [run]
    return terms


def mentions(text: str, phrase: str) -> bool:
    """Whether the text has the phrase as whole words: "Sam" is not in "same"."""
    wanted = re.escape(folded(phrase))
    return bool(wanted) and re.search(rf"(?<![a-z0-9]){wanted}(?![a-z0-9])", folded(text)) is not None


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word))  # a stemmer cannot be shared between threads
