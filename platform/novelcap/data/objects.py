"""Novel objects and the word lists that remove, label and name them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from novelcap.data.inflection import inflections, regular_plural
from novelcap.data.object_files import Entry, is_open_images, read_entries
from novelcap.data.tokens import as_token, split_words
from novelcap.errors import UserError
from novelcap.storage.paths import within


@dataclass(frozen=True)
class NovelObject:
    """An object whose captions the model must not learn from, with the words that stand for it."""

    name: str
    removal: tuple[str, ...]  # a training image with one of these loses its pairs
    positive: tuple[str, ...]  # a reference with one of these makes its image positive
    mention: tuple[str, ...]  # a generated caption with one of these names the object

    @classmethod
    def of(cls, name: str, others: Iterable[str]) -> "NovelObject":
        forms = tuple(dict.fromkeys(_spaced(form) for form in (name, *others)))
        return cls(name, forms, forms, forms)

    @classmethod
    def inflected(cls, name: str) -> "NovelObject":
        """With the name's singular and plurals as its forms."""
        return cls.of(name, inflections(_spaced(name)))

    @property
    def forms(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.mention + self.removal + self.positive))

    @property
    def tokens(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(as_token, self.forms)))


def _spaced(form: str) -> str:
    return " ".join(form.replace("_", " ").lower().split())


# A file, a list of names or of objects, or names with their other forms.
ObjectList = str | Sequence[str | NovelObject] | Mapping[str, Sequence[str]]


def load_objects(listed: ObjectList, root: Path) -> tuple[NovelObject, ...]:
    """The objects with all their forms, checked. A file is looked for under `root`."""
    source = "data.held_out"
    if isinstance(listed, str):
        path = within(root, listed)
        source, objects = str(path), _read_objects(path)
    elif isinstance(listed, Mapping):
        objects = with_inflections([(name, list(others)) for name, others in listed.items()])
    else:
        objects = [entry for entry in listed if isinstance(entry, NovelObject)]
        objects += with_inflections([(entry, None) for entry in listed if not isinstance(entry, NovelObject)])
    check_objects(objects, source)
    return tuple(objects)


def with_inflections(entries: Sequence[Entry]) -> list[NovelObject]:
    """Each name and form gets its singular and plurals, but "person" and "people" stay apart if both are listed."""
    given = [NovelObject.of(name, forms or ()) for name, forms in entries]
    taken = {form for novel in given for form in novel.forms}
    objects = []
    for novel in given:
        # A bare name's regular plural stays, so that "zebra" beside "zebras" is refused as one object listed twice.
        plural = regular_plural(novel.forms[0]) if len(novel.forms) == 1 else None
        inflected = [other for form in novel.forms for other in inflections(form)]
        added = [form for form in inflected if form not in taken or form == plural]
        taken.update(added)
        objects.append(NovelObject.of(novel.name, [*novel.forms, *added]))
    return objects


def _read_objects(path: Path) -> list[NovelObject]:
    entries = read_entries(path)
    if not is_open_images(path):
        return with_inflections(entries)
    # Captions cannot tell "Bat (Animal)" from "Bat", or "Glove" from "Gloves", so the first of them stands for both.
    objects, taken = [], set[str]()
    for name, _ in entries:
        novel = NovelObject.inflected(name.partition("(")[0].strip().lower())
        if taken.isdisjoint(novel.tokens):
            objects.append(novel)
            taken.update(novel.tokens)
    return objects


def check_objects(objects: Sequence[NovelObject], source: str) -> None:
    if not objects:
        raise UserError(f"{source} names no object.")
    owners: dict[str, NovelObject] = {}
    for novel in objects:
        for token in novel.tokens:
            if not token:
                raise UserError(f"{source}: '{novel.name}' has a form without a letter or digit.")
            if owners.setdefault(token, novel) is not novel:
                raise UserError(f"{source}: '{token}' is a form of both '{owners[token].name}' and '{novel.name}'.")


class Matcher:
    """Finds which objects a text names, as whole words or whole phrases."""

    def __init__(self, forms: Sequence[Sequence[str]], cut: Callable[[str], list[str]] = split_words) -> None:
        self._cut = cut
        self._by_first_word: dict[str, list[tuple[list[str], int]]] = {}
        for index, spellings in enumerate(forms):
            for words in {tuple(cut(form)) for form in spellings} - {()}:
                self._by_first_word.setdefault(words[0], []).append((list(words), index))

    def occurrences(self, text: str) -> list[int]:
        """The index of the object of each mention, in the text's order."""
        words = self._cut(text)
        mentions: list[int] = []
        for at, word in enumerate(words):
            if word in self._by_first_word:
                phrases = self._by_first_word[word]
                mentions += {index for phrase, index in phrases if words[at : at + len(phrase)] == phrase}
        return mentions

    def __call__(self, *texts: str) -> set[int]:
        return {index for text in texts for index in self.occurrences(text)}
