"""Only a model's answer is scored, whatever else it printed."""

import json

import pytest

from novelcap.data.caption_files import read_references, read_results
from novelcap.data.readers.common import Photo
from novelcap.errors import UserError

CAPTIONS = ["A zebra grazes. It is dry.", "A shop assistant waves", "two dogs on a beach", "A model airplane."]
PHOTOS = [Photo(str(key), f"{key}.jpg", [caption]) for key, caption in enumerate(CAPTIONS)]
TEMPLATES = {
    "chatml": "<|im_start|>system\nBe kind.<|im_end|>\n<|im_start|>user\n{key}<|im_end|>\n<|im_start|>assistant\n{}",
    "chatml, plain": "system\nYou are a helpful assistant.\nuser\nSay {key}\nassistant\n{}",
    "chatml, one line": "system You are a helpful assistant. user What is shown? assistant {}",
    "llama 3": "<|start_header_id|>user<|end_header_id|>\n\nSay<|eot_id|>"
    "<|start_header_id|>assistant<|end_header_id|>\n\n{}<|eot_id|>",
    "llama 3, plain": "user\n\nSay {key}assistant\n\n{}",
    "gemma": "<bos><start_of_turn>user\nSay {key}<end_of_turn>\n<start_of_turn>model\n{}<end_of_turn>",
    "gemma, plain": "user\n\n\nSay {key}\nmodel\n{}",
    "mistral": "<s> [INST] <image>\nSay {key} [/INST] {} </s>",
    "phi": "<|user|>\n<|image_1|>\nSay {key}<|end|>\n<|assistant|>\n{}<|end|>",
    "deepseek": "<｜User｜>Say {key}<｜Assistant｜>{}<｜end▁of▁sentence｜>",
    "vicuna": "A chat between a human and an assistant. USER: <image>\nSay {key} ASSISTANT: {}</s>",
    "smolvlm": "User:<image>Say {key}<end_of_utterance>\nAssistant: {}",
    "alpaca": "Below is a task.\n\n### Instruction:\nSay {key}\n\n### Response:\n{}",
    "blip-2": "Question: what is in {key}? Answer: {}",
    "an example first": "USER: Say ASSISTANT: A cat. USER: Say {key} ASSISTANT: {}",
    "runs on": "USER: Say ASSISTANT: {} USER: And? ASSISTANT: No more.",
    "runs on, with no prompt": "{}<|end|><|user|>And?<|end|><|assistant|>No more.",
    "think": "<think>\nUser: wants {key}, a bus?\n</think>\n\n{}",
    "think, opened by the prompt": "Maybe {key} buses.</think>{}",
    "think and answer": "USER: Use <think></think>. ASSISTANT: <think>{key} buses</think> <answer>{}</answer>",
    "a terminal's thinking": "Thinking...\n{key} buses\n...done thinking.\n\n{}",
    "bracketed think": "[THINK]{key} buses[/THINK]{}",
    "channels": "<|channel|>analysis<|message|>{key}<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
    "json after thinking": '<think>{key}</think>```json\n{{"caption": "{}"}}\n```<|im_end|>',
    "an echoed order": "Describe the image. Be brief. {}",
    "an echoed question": "What is shown?{}",
    "a prompt for each image": "Describe image {key} in a line. {}",
    "q and a": "Q: Say {key} A: {}",
    "a bold label": "**Caption:** {}",
    "a task's name": "caption en\n{}",
    "a preamble": "Sure! Here is one: {}",
}


@pytest.fixture
def write(tmp_path):
    def run(captions, **others):
        records = [{"image_id": key, "caption": caption} | others for key, caption in enumerate(captions)]
        (tmp_path / "file").write_text(json.dumps(records))
        return tmp_path / "file"

    return run


@pytest.mark.parametrize("form", TEMPLATES)
def test_the_answer_is_kept_with_a_note_in_results_and_references_alike(write, form):
    path = write([TEMPLATES[form].format(caption, key=key) for key, caption in enumerate(CAPTIONS)])
    results = read_results(path, PHOTOS)
    assert (list(results.captions.values()), results.warnings) == (CAPTIONS, [])
    assert "is read as" in results.notes[0]
    assert [photo.captions[0] for photo in read_references(path).photos] == CAPTIONS


def test_a_records_own_prompt_is_dropped(write):
    path = write([f"a picture of {caption}" for caption in CAPTIONS], prompt="<image>a picture of")
    assert list(read_results(path, PHOTOS).captions.values()) == CAPTIONS


def test_reasoning_that_was_cut_short_is_no_caption(write):
    path = write(["<think>A zebra or a", *CAPTIONS[1:]])
    assert list(read_results(path, PHOTOS).captions.values()) == ["", *CAPTIONS[1:]]


@pytest.mark.parametrize(
    "captions",
    [
        ["A board reads Question: why? Answer: because", *CAPTIONS[1:]],
        ["What a dog! It runs.", "Note: a cat", "A man asks: why? He waits.", "Human: a statue"],
        [f"This is outdoors. {caption}" for caption in CAPTIONS],
    ],
    ids=range(3),
)
def test_a_captions_own_words_stay(write, captions):
    assert list(read_results(write(captions), PHOTOS).captions.values()) == captions


@pytest.mark.parametrize(
    ("captions", "others", "finding"),
    [
        (["Write one sentence about the photo."] * 4, {}, "are the same"),
        (["in one line"] * 4, {"said": "A zebra grazes."}, "are the same"),
        ([f"in the style of a dry old museum label {caption}" for caption in CAPTIONS], {}, "start with 'in the style"),
    ],
    ids=range(3),
)
def test_a_prompt_that_cannot_be_cut_is_refused_until_the_field_is_named(write, captions, others, finding):
    path = write(captions, **others)
    with pytest.raises(UserError, match=f"{finding}.*--caption-field"):
        read_results(path, PHOTOS)
    with pytest.raises(UserError, match=f"{finding}.*--reference-caption-field"):
        read_references(path)
    results = read_results(path, PHOTOS, caption_field="caption")
    assert list(results.captions.values()) == captions
    assert finding in results.warnings[0]


def test_a_constant_baseline_is_scored_with_a_warning(write):
    [warning] = read_results(write(["a man on a street"] * 4), PHOTOS).warnings
    assert "are the same: 'a man on a street'" in warning
