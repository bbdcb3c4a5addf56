"""Small string tools, since Starlark has no regular expressions."""

_CLOSERS = {"(": ")", "[": "]", "{": "}"}

def _is_word_character(character):
    return character.isalnum() or character in "_." or character > "~"

def is_name(text):
    """Whether `text` is a name such as `x` or `params.w`."""
    return bool(text) and all(text.split(".")) and not text[0].isdigit() and words(text) == [text]

def words(text):
    """The runs of letters, digits, underscores and dots."""
    spaced = "".join([character if _is_word_character(character) else " " for character in text.elems()])
    return [word for word in spaced.split(" ") if word]

def blanked(text):
    """Blanks out whatever is inside brackets, so that a search sees only the top level.

    Args:
      text: any string.

    Returns:
      A string as long as `text`, or None if its brackets do not pair up.
    """
    expected, result = [], []
    for character in text.elems():
        if character in ")]}" and (not expected or expected.pop() != character):
            return None
        result.append(" " if expected or character.isspace() else character)
        if character in _CLOSERS:
            expected.append(_CLOSERS[character])
    return None if expected else "".join(result)

def split_outside_brackets(text):
    """Splits at commas.

    Args:
      text: a string whose brackets pair up.

    Returns:
      The stripped parts. A last comma adds none.
    """
    parts, start = [], 0
    for part in blanked(text).split(","):
        parts.append(text[start:start + len(part)].strip())
        start += len(part) + 1
    return parts[:-1] if len(parts) > 1 and not parts[-1] else parts

def _distance(first, second):
    """Edits from one to the other, counting a swap of neighbours as one."""
    rows = [list(range(len(second) + 1))]
    for i, mine in enumerate(first.elems()):
        row = [i + 1]
        for j, theirs in enumerate(second.elems()):
            cost = min(rows[i][j + 1] + 1, row[j] + 1, rows[i][j] + int(mine != theirs))
            if i and j and mine == second[j - 1] and theirs == first[i - 1]:
                cost = min(cost, rows[i - 1][j - 1] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]

def did_you_mean(word, choices):
    """A question that names the nearest choice, or "" if none is near."""
    ranked = sorted([(_distance(word.lower(), each.lower()), index, each) for index, each in enumerate(choices)])
    return "Did you mean `%s`?" % ranked[0][2] if ranked and ranked[0][0] <= (len(word) + 1) // 3 else ""

def suggest(word, choices):
    return did_you_mean(word, choices) or "Choose from %s." % ", ".join(choices)
