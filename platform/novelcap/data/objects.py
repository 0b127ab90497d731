"""Novel objects and the word lists that remove, label and name them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from novelcap.data.inflection import inflections, regular_plural
from novelcap.data.object_files import Entry, is_open_images, read_entries
from novelcap.data.tokens import as_token, dcc_words, split_words
from novelcap.errors import UserError, nearest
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


def _with_plural(name: str, *others: str) -> NovelObject:
    return NovelObject.of(name, [regular_plural(name), *others])


# DCC's three lists differ, and the published numbers depend on it: "buses" is no mention.
_BUS = ("bus", "buses", "busses")
_RACKET = ("racket", "rackets")
PROTOCOLS = {
    "heldout-coco": (
        _with_plural("bottle"),
        NovelObject("bus", _BUS, _BUS, ("bus", "busses")),
        _with_plural("couch", "sofa", "sofas"),
        _with_plural("microwave"),
        _with_plural("pizza"),
        NovelObject(
            "racket",
            removal=(*_RACKET, "rackett", "racquet", "racquets"),
            positive=(*_RACKET, "rackett", "raquet"),
            mention=(*_RACKET, "racquet", "racquets"),
        ),
        _with_plural("suitcase", "luggage", "luggages"),
        _with_plural("zebra"),
    ),
    "heldout-flickr8k": (
        *map(_with_plural, ("bench", "boat", "frisbee", "horse")),
        _with_plural("motorcycle", "motorbike", "motorbikes"),
        *map(_with_plural, ("pool", "skateboard", "swing")),
    ),
}


def load_objects(spec: str | Sequence[str] | Mapping[str, Sequence[str]], root: Path) -> tuple[NovelObject, ...]:
    """From a protocol's name, a file, a list of names, or names with their other forms."""
    source = "data.held_out"
    if isinstance(spec, str):
        if spec in PROTOCOLS:
            return PROTOCOLS[spec]
        path = within(root, spec)
        if not path.is_file():
            raise UserError(f"'{spec}' is neither a file of objects nor a protocol. {nearest(spec, PROTOCOLS)}")
        source, objects = str(path), _read_objects(path)
    elif isinstance(spec, Mapping):
        objects = with_inflections([(name, list(others)) for name, others in spec.items()])
    else:
        objects = with_inflections([(name, None) for name in spec])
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
        each = NovelObject.inflected(name.partition("(")[0].strip().lower())
        if taken.isdisjoint(each.tokens):
            objects.append(each)
            taken.update(each.tokens)
    return objects


def check_objects(objects: Sequence[NovelObject], source: str) -> None:
    if not objects:
        raise UserError(f"{source} names no object.")
    owners: dict[str, NovelObject] = {}
    for each in objects:
        for token in each.tokens:
            if not token:
                raise UserError(f"{source}: '{each.name}' has a form without a letter or digit.")
            if owners.setdefault(token, each) is not each:
                raise UserError(f"{source}: '{token}' is a form of both '{owners[token].name}' and '{each.name}'.")


class Matcher:
    """Finds which objects a text names, as whole words or whole phrases."""

    def __init__(self, forms: Sequence[Sequence[str]], cut: Callable[[str], list[str]] = split_words) -> None:
        self._cut = cut
        self._by_first_word: dict[str, list[tuple[list[str], int]]] = {}
        for index, spellings in enumerate(forms):
            for words in {tuple(cut(form)) for form in spellings} - {()}:
                self._by_first_word.setdefault(words[0], []).append((list(words), index))

    def occurrences(self, text: str) -> list[int]:
        words = self._cut(text)
        return [
            index
            for at, word in enumerate(words)
            if word in self._by_first_word
            for index in {each for phrase, each in self._by_first_word[word] if words[at : at + len(phrase)] == phrase}
        ]

    def __call__(self, *texts: str) -> set[int]:
        return {index for text in texts for index in self.occurrences(text)}


def mention_matcher(objects: Sequence[NovelObject]) -> Matcher:
    """Finds the objects in generated captions: as in references, except that held-out MSCOCO has DCC's own rule."""
    is_dccs = tuple(objects) == PROTOCOLS["heldout-coco"]
    return Matcher([novel.mention for novel in objects], dcc_words if is_dccs else split_words)
