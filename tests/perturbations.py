"""Ways in which programs and typists change a text without changing what it says."""

import html
import re

from opencc import OpenCC


def wrapped(text, width, separator="\n", indent=""):
    """At a number of characters."""
    paragraphs = (indent + paragraph for paragraph in text.split("\n"))
    return separator.join(one[start : start + width] for one in paragraphs for start in range(0, len(one), width))


def wrapped_in_columns(text, columns):
    lines = []
    for paragraph in text.split("\n"):
        lines.append("")
        used = 0
        for character in paragraph:
            size = 1 if character.isascii() else 2
            if used + size > columns:
                lines.append("")
                used = 0
            lines[-1] += character
            used += size
    return "\n".join(lines)


def paged(text, width, label, lines_a_page=5):
    lines = wrapped(text, width).split("\n")
    pages = ["\n".join(lines[start : start + lines_a_page]) for start in range(0, len(lines), lines_a_page)]
    return "".join(f"{page}\n\n{label.format(number)}\n\f" for number, page in enumerate(pages, 1))


def spaced(text):
    return re.sub(r"\d+(?:[.,，]\d+)*|[A-Za-z]+", r" \g<0> ", text)


def half_width(text):
    return text.translate({code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)})


PERTURBATIONS = {
    "wrapped at 40": lambda text: wrapped(text, 40),
    "wrapped at 9": lambda text: wrapped(text, 9),
    "wrapped, indented, CRLF": lambda text: wrapped(text, 28, "\r\n", indent="\u3000\u3000"),
    "wrapped, double-spaced": lambda text: wrapped(text, 33, " \n\n"),
    "wrapped at 72 columns": lambda text: wrapped_in_columns(text, 72),
    "page labels": lambda text: paged(text, 30, "- {} -"),
    "bare page numbers": lambda text: paged(text, 30, "{}"),
    "spaces around numbers": spaced,
    "spaces between Han characters": lambda text: re.sub("(?<=[一-鿿])(?=[一-鿿])", " ", text),
    "half-width punctuation": half_width,
    "dots and straight quotes": lambda text: half_width(text).translate(str.maketrans("。“”", '.""')),
    "full-width digits and letters": lambda text: re.sub(r"[!-~]", lambda one: chr(ord(one[0]) + 0xFEE0), text),
    "invisible characters": lambda text: "\ufeff" + "\u200b".join(text).replace("，", "，\xa0"),
    "HTML": lambda text: "<p>&nbsp;" + html.escape(text).replace("“", "&ldquo;").replace("某", "&#26576;") + "</p>",
    "traditional characters": OpenCC("s2t").convert,
}
