"""The answer in all that a language model printed: not its chat template, its reasoning or the prompt that it echoes.

Each rule takes all the texts of a file, since what recurs in them tells a template from a caption's own words.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from novelcap.data.caption_values import captions_in
from novelcap.data.readers.common import Photo
from novelcap.data.tokens import has_letters

_SAMPLE = 1_000
_TAG = re.compile(r"<[^<>\s]*>")

_REASONING = r"(?:\w+:)?(?:think|thinking|thought|reasoning|analysis)"
_REASONING_START = re.compile(rf"\s*(?:[<\[◁]{_REASONING}[>\]▷]|<\|begin_of_thought\|>|<\|channel\|>analysis)", re.I)
_ANSWER_START = re.compile(
    rf"[<\[◁]/{_REASONING}[>\]▷]|<\|end_of_thought\|>|<(?:answer|conclusion)>"
    r"|final<\|message\|>|assistantfinal|\.\.\.done thinking\.",
    re.I,
)

_ROLES = "system|user|human|assistant"
_ANSWERING = ("assistant", "model", "gpt", "ai", "a", "bot", "chatbot", "answer", "response", "/inst")
# In each alternative, the only group is the speaker.
_TURN = re.compile(
    rf"<[^<>\s]*(?:im_start|turn|header|role|\|start)[^<>\s]*> ?({_ROLES}|model)\b"
    r"(?:<[^<>\s]*(?:header|role)[^<>\s]*>)?"
    rf"|[<\[][|｜]?({_ROLES}|bot|chatbot)(?:_token)?[|｜]?[>\]]:?"
    r"|\[(/?INST)\]"
    rf"|(?:#+ ?)?\b({_ROLES}|gpt|ai|question|answer|(?-i:Q|A)|instruction|response) ?:"
    # Decoding without the special tokens leaves the speaker at the end of a line.
    r"|(?-i:(?:^|(?<=[\n.?!]))(system|user|model)\n|(?<! )(assistant)(?:\n|$))",
    re.IGNORECASE,
)

_PROMPT_FIELDS = ("prompt", "question", "instruction", "query", "input")
_SENTENCE_END = re.compile(r"(?:[.?!:]\**(?:\s+|(?=[A-Z]))|\n\s*)(?:(?:assistant|model)\s+)?")
_PRINTED_START = re.compile(r"\[?\{|```")
_REQUEST = re.compile(
    r"\?|\b(?:describe|write|provide|give|generate|create|caption|summari[sz]e|explain|tell)\b"
    r".*\b(?:image|photo|photograph|picture|caption|description|scene|sentence|see|this)\b",
    re.IGNORECASE | re.DOTALL,
)


def is_request(text: str) -> bool:
    """Whether it reads as a prompt does: a question, or an order such as "Describe the photo"."""
    return bool(_REQUEST.search(text))


def shared_start(texts: Sequence[str]) -> str:
    return os.path.commonprefix(texts)  # noqa: RUF071 - these are no paths


def keep_answers(photos: Sequence[Photo], source: object) -> list[str]:
    """Cuts each caption down to its answer, in place. Returns a note for each rule that changed any.

    "USER: What is it? ASSISTANT: <think>Stripes.</think> A zebra."  becomes  "A zebra."
    """
    texts = [caption for photo in photos for caption in photo.captions]
    prompts = [prompt for photo in photos for prompt in [_own_prompt(photo)] * len(photo.captions)]
    rules: dict[str, Callable[[list[str]], list[str]]] = {
        "the reasoning before the answer is dropped from": lambda texts: [_after_reasoning(text) for text in texts],
        "only the assistant's turn of the chat is kept in": _assistants_turns,
        "reasoning that never reaches an answer is dropped from": _without_open_reasoning,
        "the record's own prompt is dropped from": lambda texts: list(map(_after_prompt, texts, prompts)),
        "a prompt that recurs at the start is dropped from": _without_shared_prompts,
        "an opening question or order is dropped from": _without_own_requests,
        "the caption is taken out of the printed value in": lambda texts: [_unwrapped(text, source) for text in texts],
    }
    notes = []
    for done, rule in rules.items():
        answers = rule(texts)
        changed = [(text, answer) for text, answer in zip(texts, answers, strict=True) if text != answer]
        if changed:
            before, after = changed[0]
            notes.append(f"{done} {len(changed):,} captions of {source}: {before[:60]!r} is read as {after[:40]!r}.")
        texts = answers
    remaining = iter(texts)
    for photo in photos:
        photo.captions = [next(remaining) for _ in photo.captions]
    return notes


def _has_words(text: str) -> bool:
    return has_letters(_TAG.sub("", text))


def _after_reasoning(text: str) -> str:
    """After the last closing tag, since a prompt may name the tags too, and may hold the opening one."""
    may_have = "/" in text or "<" in text or "final" in text or "..." in text  # far quicker than the pattern
    return _ANSWER_START.split(text)[-1].strip() if may_have else text


def _without_open_reasoning(texts: list[str]) -> list[str]:
    return ["" if _REASONING_START.match(text) else text for text in texts]


def _assistants_turns(texts: list[str]) -> list[str]:
    """The first answer of each chat. Those that all the chats begin with are the prompt's examples."""
    sample = texts[:_SAMPLE]
    # "Answer:" could be the words on a sign, so it counts only in a text that starts as a chat, or in a file of chats.
    are_chats = sum(bool(_TURN.search(text)) for text in sample) > max(1, len(sample) / 2)
    chats = {at: _answers(text) for at, text in enumerate(texts) if are_chats or _starts_as_chat(text)}
    chats = {at: answers for at, answers in chats.items() if answers}
    while len({answers[0] for answers in chats.values()}) == 1 and min(map(len, chats.values())) > 1:
        chats = {at: answers[1:] for at, answers in chats.items()}
    return [chats[at][0] if at in chats else text for at, text in enumerate(texts)]


def _starts_as_chat(text: str) -> bool:
    turn = _TURN.search(text) if "<" in text else _TURN.match(text)
    return turn is not None and not _has_words(text[: turn.start()])


def _answers(chat: str) -> list[str]:
    turns = list(_TURN.finditer(chat))
    if not turns:
        return []
    is_answer = [turn[turn.lastindex or 0].lower() in _ANSWERING for turn in turns]
    ends = [turn.start() for turn in turns[1:]] + [len(chat)]
    answers = [chat[turn.end() : end] for turn, end, wanted in zip(turns, ends, is_answer, strict=True) if wanted]
    # Words before a user's turn are an answer after which the model made up more of the chat, or a system prompt.
    opening = chat[: turns[0].start()]
    if _has_words(opening) and not is_answer[0]:
        answers.insert(0, opening)
    return [answer.strip() for answer in answers]


def _own_prompt(photo: Photo) -> str:
    prompts = [text for name, text in photo.fields.items() if name.lower() in _PROMPT_FIELDS]
    return _TAG.sub("", prompts[0]).strip() if prompts else ""


def _after_prompt(text: str, prompt: str) -> str:
    if " " not in prompt:
        return text
    before, echo, after = text.partition(prompt)
    return after.strip() if echo and not _has_words(before) and _has_words(after) else text


def _without_shared_prompts(texts: list[str]) -> list[str]:
    """A prompt is the sentences that a tenth of the texts start with, if they ask for something or lead up to it."""
    sample = texts[:_SAMPLE]
    by_first_sentence = defaultdict(list)
    for text in sample:
        end = _SENTENCE_END.search(text)
        if end:
            by_first_sentence[text[: end.end()]].append(text)
    for group in by_first_sentence.values():
        if len(set(group)) < max(2, len(sample) / 10):
            continue
        shared = _PRINTED_START.split(shared_start(group))[0]
        ends = [end.end() for end in _SENTENCE_END.finditer(group[0]) if end.start() < len(shared)]
        prompt = shared[: max(ends, default=0)]
        if is_request(prompt) or not prompt.rstrip().endswith((".", "!")):
            texts = [text.removeprefix(prompt) for text in texts]
    return texts


def _without_own_requests(texts: list[str]) -> list[str]:
    """Where most texts open with a question or an order, each has a prompt of its own."""
    sample = texts[:_SAMPLE]
    if sum(_after_request(text) != text for text in sample) <= max(1, len(sample) / 2):
        return texts
    return [_after_request(text) for text in texts]


def _after_request(text: str) -> str:
    end = _SENTENCE_END.search(text)
    return text[end.end() :] if end and is_request(text[: end.end()]) else text


def _unwrapped(answer: str, source: object) -> str:
    """A model that is asked for JSON answers `{"caption": "A dog."}`."""
    if not _PRINTED_START.match(answer):
        return answer
    captions = captions_in(re.sub(r"(?:\s*<[^<>\s]*>)+$", "", answer), f"A caption of {source}")
    return captions[0] if len(captions) == 1 and not answer.startswith(captions[0]) else answer
