"""What the user wants the hunt aimed at: an op, a pass, a file or a diff."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kernvet.hunt.patches import changed_lines
from kernvet.support.errors import InputError
from kernvet.support.text import read_source

_LONGEST_QUOTE = 6000


@dataclass(frozen=True)
class Focus:
    # For a model.
    prompt: str = ""
    # The words given, the text of the files, and only the changed lines and hunk headers of the diffs.
    text: str = ""
    files: tuple[str, ...] = ()

    @staticmethod
    def of(items: Sequence[str]) -> "Focus":
        prompts, texts, files = list[str](), list[str](), list[str]()
        for item in items:
            if os.path.isfile(item):
                text = read_source(item)
                prompts.append(f"Aim at what {os.path.basename(item)} does:\n```\n{text[:_LONGEST_QUOTE]}\n```")
                changed = re.findall(r"^\+\+\+ (?:b/)?(\S+)", text, re.M)
                texts += [*changed_lines(text), *re.findall(r"^@@.*", text, re.M)] if changed else [text]
                files += changed or [item]
            elif item.split() == [item] and re.search(r"/.|\.(diff|patch|cc|cu|py|h|hlo)$", item):
                raise InputError("no such file", item, "--focus takes an op, a pass, a file or a diff.")
            else:
                prompts.append(f"Aim at: {item}")
                texts.append(item)
        return Focus("\n".join(prompts), "\n".join(texts), tuple(files))

    def among(self, names: Iterable[str]) -> list[str]:
        """Those that it mentions, most often first. `dynamic-slice` is found in kDynamicSlice and dynamic_slice too."""
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[_-]", "-", self.text).lower()
        counts = {}
        for name in sorted(names, key=len, reverse=True):
            spelt = re.escape(re.sub(r"[_-]", "-", name).lower())
            words, counts[name] = re.subn(rf"(?<![a-z0-9]){spelt}(?![a-z0-9])", " ", words)
        return sorted((name for name, count in counts.items() if count), key=lambda name: -counts[name])
