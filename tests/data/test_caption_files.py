import json

import pytest

from novelcap.data.caption_files import read_references, read_results
from novelcap.errors import UserError

REFERENCES = {7: ["A zebra grazes.", "A striped horse."], 42: ["A red bus.", "A bus, parked."]}
RESULTS = {7: "a zebra in a field", 42: "a bus, on a road"}
EXPECTED = {str(key): text for key, text in RESULTS.items()}
PAIRS = [(key, text) for key, texts in REFERENCES.items() for text in texts]


def file_name(key):
    return f"COCO_val2014_{key:012}.jpg"


def coco(pairs=PAIRS, **extra):
    return {
        "images": [{"id": key, "file_name": file_name(key), "domain": "near"} for key in dict(pairs)],
        "annotations": [{"image_id": key, "caption": text} for key, text in pairs],
    } | extra


def records(make, captions=RESULTS):
    return [make(key, text) for key, text in captions.items()]


def lines(make, captions=RESULTS):
    return "\n".join(each if isinstance(each, str) else json.dumps(each) for each in records(make, captions))


def standard(captions=RESULTS):
    return records(lambda key, text: {"image_id": key, "caption": text}, captions)


@pytest.fixture
def write(tmp_path):
    def run(content, name="file"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / name

    return run


@pytest.fixture
def results(write):
    def run(content, references=None, **options):
        listing = read_references(write(references or coco(), "references"))
        return read_results(write(content), listing.photos, ignored=listing.uncaptioned, **options)

    return run


def karpathy(key, texts):
    sentences = [{"raw": text, "tokens": text.split()} for text in texts]
    split = "test" if key == 7 else "restval"
    return {"cocoid": key, "imgid": key + 1, "filename": file_name(key), "split": split, "sentences": sentences}


REFERENCE_FILES = {
    "coco": coco(),
    "annotations only": {"annotations": coco()["annotations"]},
    "karpathy": {"images": records(karpathy, REFERENCES)},
    "mapping": REFERENCES,
    "mapping to records": {key: [{"caption": text} for text in texts] for key, texts in REFERENCES.items()},
    "lists": records(lambda key, texts: {"image": f"val2014/{file_name(key)}", "caption": texts}, REFERENCES),
    "textcaps": {"data": [{"image_id": k, "caption_str": t, "reference_strs": REFERENCES[k]} for k, t in PAIRS]},
    "repeated lists": [{"image_id": key, "references": REFERENCES[key]} for key, _ in PAIRS],
    "ids of captions": [{"id": at, "image": f"{key}.jpg", "text": text} for at, (key, text) in enumerate(PAIRS)],
    "tokens": "".join(f"{key}.jpg#{at}\t{text}\n" for at, (key, text) in enumerate(PAIRS)),
    "csv": "image,caption\n" + "".join(f'{key}.jpg,"{text}"\n' for key, text in PAIRS),
    "markers": coco([(key, f"<start> {text} <end>") for key, text in PAIRS]),
    "bare markers": coco([(key, f"start {text} end") for key, text in PAIRS]),
    "only an end": coco([(key, f"{text} eos") for key, text in PAIRS]),
    "words": {key: [text.split() for text in texts] for key, texts in REFERENCES.items()},
    "words of each annotation": coco([(key, text.split()) for key, text in PAIRS]),
    "json in a cell": "".join(f"{key}\t{json.dumps({'text': texts})}\n" for key, texts in REFERENCES.items()),
    "conversations": [
        {"image": f"{key}.jpg", "conversations": [{"from": "human", "value": "Say"}, {"from": "gpt", "value": text}]}
        for key, text in PAIRS
    ],
    "label studio": [
        {
            "id": task,
            "data": {"image": f"/upload/{file_name(key)}"},
            "annotations": [
                {"was_cancelled": False, "result": [{"type": "textarea", "value": {"text": texts}}]},
                {"was_cancelled": True, "result": [{"type": "textarea", "value": {"text": ["a slip"]}}]},
            ],
        }
        for task, (key, texts) in enumerate(REFERENCES.items())
    ],
    "flags": coco(
        annotations=[
            *({"image_id": key, "caption": text, "is_rejected": False} for key, text in PAIRS),
            {"image_id": 7, "caption": "spam", "is_rejected": True},
            {"image_id": 7, "caption": "Too blurry.", "is_precanned": True},
        ]
    ),
}


@pytest.mark.parametrize("form", REFERENCE_FILES)
def test_references_in_every_shape(write, form):
    photos = read_references(write(REFERENCE_FILES[form])).photos
    captions = read_results(write(standard()), photos).captions
    assert {captions[photo.id]: photo.captions for photo in photos} == {RESULTS[k]: REFERENCES[k] for k in RESULTS}


@pytest.mark.parametrize(
    "content",
    [
        [{"image": "a.jpg", "captions": [{"caption": "a dog"}, {"caption": "spam", "is_rejected": True}]}],
        [{"image": "a.jpg", "captions": ["a dog", "spam"], "is_precanned": [False, True]}],
        {"images": [{"filename": "a.jpg", "sentences": [{"raw": "a dog"}, {"raw": "spam", "is_rejected": 1}]}]},
    ],
    ids=range(3),
)
def test_flagged_references_are_left_out_and_counted(write, content):
    listing = read_references(write(content))
    assert [photo.captions for photo in listing.photos] == [["a dog"]]
    assert listing.notes[0].startswith("1 captions that")


RESULT_FILES = {
    "mapping": RESULTS,
    "mapping to lists": {key: [text] for key, text in RESULTS.items()},
    "mapping to records": {file_name(key): {"pred": text, "gt": ["x y"]} for key, text in RESULTS.items()},
    "pairs": list(RESULTS.items()),
    "wrapped": {"model": "mine", "results": standard()},
    "encoded twice": json.dumps(json.dumps(standard())),
    "pandas": {"image_id": dict(enumerate(RESULTS)), "caption": dict(enumerate(RESULTS.values()))},
    "paths": records(lambda key, text: {"image": f"C:\\photos\\{file_name(key)}", "caption": text}),
    "stems": records(lambda key, text: {"image_id": file_name(key)[:-4], "caption": text}),
    "row numbers": records(lambda key, text: {"id": 49 - key, "file_name": file_name(key), "caption": text}),
    "beside references": records(lambda key, text: {"imageId": key, "captions": ["x y"], "prediction": [text]}),
    "harness": lines(lambda key, text: {"doc_id": 0, "doc": {"question_id": file_name(key)}, "filtered_resps": [text]}),
    "words": records(lambda key, text: {"image_id": key, "caption": text.split()}),
    "csv": "image_id,prediction\n" + lines('{},"{}"'.format),
    "tsv": lines("{}\t{}".format),
    "oscar": lines(lambda key, text: f"{key}\t{json.dumps([{'caption': text, 'conf': 0.5}])}"),
    "spaces": lines("{} {}".format),
    "colons": lines(lambda key, text: f"{file_name(key)}: {text}"),
    "ids as floats": "image_id,caption\n" + lines('{}.0,"{}"'.format),
    "a mapping a line": lines(lambda key, text: {file_name(key): text}),
    "an empty field": records(lambda key, text: {"image_id": key, "image": None, "caption": text}),
    "duplicates": standard() * 2,
    "back to back": "".join(json.dumps(record, indent=1) for record in standard()),
    "with commas": "".join(json.dumps(record) + ",\n" for record in standard()),
    "a list for each batch": "\n".join(json.dumps([record]) for record in standard()),
    "a pair a line": lines(lambda key, text: [key, text]),
    "columns and data": {"columns": ["prediction", "image_id"], "data": records(lambda key, text: [text, key])},
    "an index": {"columns": ["caption"], "index": list(RESULTS), "data": records(lambda key, text: [text])},
}
REPLIES = {
    "chat completion": lambda text: {"body": {"choices": [{"message": {"role": "assistant", "content": text}}]}},
    "responses": lambda text: {"body": {"output": [{"type": "reasoning"}, {"content": [{"text": text}]}]}},
    "messages": lambda text: {"message": {"content": [{"type": "thinking"}, {"type": "text", "text": text}]}},
    "candidates": lambda text: {
        "candidates": [{"content": {"parts": [{"text": "so", "thought": True}, {"text": text}]}}]
    },
    "pipeline": lambda text: [{"generated_text": [{"role": "user", "content": "Say it"}, {"content": text}]}],
    "printed pipeline": lambda text: repr([{"generated_text": text, "score": None}]),
    "printed bytes": lambda text: repr(text.encode()),
    "printed tuple": lambda text: repr((text,)),
    "printed array": lambda text: f"array([{text!r}], dtype=object)",
    "printed object": lambda text: f"Message(content={text!r}, role='assistant', audio=None)",
    "fenced json": lambda text: f"```json\n{json.dumps({'caption': text})}\n```",
}
RESULT_FILES |= {
    form: lines(lambda key, text, reply=reply: {"id": f"request_{key}", "custom_id": key, "response": reply(text)})
    for form, reply in REPLIES.items()
}


@pytest.mark.parametrize("form", RESULT_FILES)
def test_results_in_every_shape(results, form):
    assert results(RESULT_FILES[form]).captions == EXPECTED


@pytest.mark.parametrize(
    "wrapping",
    [
        "<start> {} <end> <pad> the the",
        "{}</s>",
        "</s>{}</s>",
        "[CLS] {} [SEP]",
        "startseq {} endseq",
        "<|startoftext|>{}<|endoftext|>",
        "START_ {} _END",
        "startofseq {} endofseq",
        "< start > {} < end >",
        "{}<|eot_id|>user",
        "<BOS> {}<end_of_utterance>",
        "{}<|endofchunk|>",
        "{}<|end|>Is there a pizza?",
        "{}<｜end▁of▁sentence｜>more",
        "{} <end> and so on",
        "[ unused0 ] {}",
        "<s><CAPTION>{}<turn|>",
        "{}###",
    ],
)
def test_markers_are_dropped_with_a_note(results, wrapping):
    found = results({key: wrapping.format(text) for key, text in RESULTS.items()})
    assert found.captions == EXPECTED
    assert "are dropped from 2 captions" in found.notes[0]


@pytest.mark.parametrize(
    "text",
    ["a <unk> in a field", "a ze@@ bra", "a UNK in a field", "<CAPTION>a zebra", "7", "7.jpg", "{'caption': 'a zeb"],
)
def test_what_is_no_word_stays_with_a_warning(results, text):
    found = results(RESULTS | {7: text})
    assert (found.captions["7"], len(found.warnings)) == (text, 1)


@pytest.mark.parametrize("text", ["a key with [END] on it", "the tag </s> closes it", "a sign that says [END]."])
def test_a_rare_marker_inside_a_sentence_is_a_word_in_results_and_references_alike(results, write, text):
    assert results(RESULTS | {7: text}).captions["7"] == text
    assert read_references(write({7: text})).photos[0].captions == [text]


@pytest.mark.parametrize("text", ["[a dog]", "(sic)", "dog(s)", "{}", "b'day cake of '99", "[1] a dog (wet)", "[x, y]"])
def test_brackets_and_quotes_are_text(results, text):
    assert results(RESULTS | {7: text}).captions["7"] == text


def test_a_word_that_ends_some_captions_is_no_marker(results):
    assert results(RESULTS | {7: "a pool's deep end"}).captions["7"] == "a pool's deep end"


@pytest.mark.parametrize("content", [standard() + standard()[:1], '{"7": "a", "7": "a", "42": "b"}'], ids=range(2))
def test_identical_duplicates_get_a_note(results, content):
    assert results(content).notes[0].startswith("1 identical duplicates")


def test_a_photo_that_could_not_be_captioned_counts_as_empty(results):
    content = [{"image": "7.jpg", "caption": "a zebra"}, {"image": "42.jpg", "caption": None, "error": "not an image"}]
    assert results(content).captions == {"7": "a zebra", "42": ""}


@pytest.mark.parametrize(
    ("plain", "telling"),
    [("caption", "blip_caption"), ("text", "answer"), ("caption", "response"), ("text", "model_reply")],
)
def test_two_fields_that_could_be_the_caption_are_refused(results, plain, telling):
    content = records(lambda key, text: {"image_id": key, plain: f"what is in {key}", telling: text})
    with pytest.raises(UserError, match=f"fields {plain} and {telling}.*--caption-field"):
        results(content)
    assert results(content, caption_field=telling).captions == EXPECTED


@pytest.mark.parametrize("telling", ["answer", "references", "output"])
def test_two_fields_that_could_be_the_references_are_refused(write, telling):
    content = records(lambda key, texts: {"image_id": key, "text": "Describe it.", telling: texts}, REFERENCES)
    with pytest.raises(UserError, match=f"fields text and {telling}.*--reference-caption-field"):
        read_references(write(content))


def test_a_field_that_only_resembles_the_results_is_named(results):
    found = results(records(lambda key, text: {"image_id": key, "prediction": text, "old_output": "an old one"}))
    assert found.captions == EXPECTED
    assert "'old_output'" in found.notes[0]


@pytest.mark.parametrize(
    "path", ["my-reply.0.says", '"my-reply"[0].says', "\"my-reply\"[?by=='me'].says", '$."my-reply"[-2].says']
)
def test_a_path_leads_through_lists(results, path):
    def record(key, text):
        return {"job": [{"pic": key}], "my-reply": [{"by": "me", "says": text}, {"by": "you", "says": "no more"}]}

    assert results(records(record), id_field="job.0.pic", caption_field=path).captions == EXPECTED


def test_a_dotted_path_takes_every_item_of_a_list(write):
    content = records(lambda key, texts: {"job": [{"pic": key}], "by": [{"says": text} for text in texts]}, REFERENCES)
    photos = read_references(write(content), id_field="job.pic", caption_field="by.says").photos
    assert {int(photo.id): photo.captions for photo in photos} == REFERENCES


def test_a_request_that_failed_counts_as_empty_and_a_wrong_path_is_refused(results):
    content = [{"custom_id": "7", "response": {"said": ["a zebra"]}}, {"custom_id": "42", "response": None}]
    assert results(content, caption_field="response.said.0").captions == {"7": "a zebra", "42": ""}
    with pytest.raises(UserError, match=r"has no 'response.sad.0'. It has: custom_id, response"):
        results(content, caption_field="response.sad.0")
    with pytest.raises(UserError, match="no valid JMESPath"):
        results(content, caption_field="response[")


def test_fields_by_name(results, write):
    content = records(lambda key, text: {"meta": {"pic": key}, "caption": "the truth", "mine": text})
    assert results(content, id_field="meta.pic", caption_field="mine").captions == EXPECTED
    photos = read_references(write(REFERENCE_FILES["karpathy"]), id_field="imgid", split="test").photos
    assert [photo.id for photo in photos] == ["8"]


def test_stems_are_not_taken_for_the_ids_that_they_resemble(results):
    references = [{"image_id": key, "file_name": f"{key + 1}.jpg", "caption": "a dog"} for key in range(3)]
    assert results({1: "a", 2: "b", 3: "c"}, references).captions == {"0": "a", "1": "b", "2": "c"}


def test_only_the_common_images_on_request(results):
    found = results({7: "a zebra", 8: "a cat"}, common=True)
    assert found.captions == {"7": "a zebra"}
    assert "1 images" in found.notes[0]
    assert "no caption for 1 of the 2 images" in found.notes[1]


def test_an_image_without_references_is_passed_over(results):
    assert results(RESULTS | {9: "a cat"}, coco([*PAIRS, (9, "")])).captions == EXPECTED


def test_a_list_of_images_keeps_their_fields(write):
    photos = read_references(write({"images": coco()["images"]})).photos
    assert [(photo.captions, photo.fields) for photo in photos] == [([], {"domain": "near"})] * 2


@pytest.mark.parametrize(
    ("content", "references", "message"),
    [
        ("a zebra in a field\na bus on a road", None, "does not say which image"),
        (list(RESULTS.values()), None, "does not say which image"),
        ('{"7": "a zebra", "7": "a horse", "42": "a bus"}', None, "repeats a key"),
        (RESULTS | {7: ["a zebra", "a horse"]}, None, r"several captions for 1 images \(7\)"),
        (RESULTS | {8: "a cat"}, None, "1 of the 3 images .* --common"),
        (RESULTS | {7: "word " * 1001}, None, "limit of 1,000 words"),
        (RESULTS | {7: "a,b;" * 4900}, None, "limit of 1,000 words"),
        ({7: "一只斑马在草地上吃草。", 42: "赤いバスが走っている"}, None, "no spaces between their words"),
        (RESULTS, {7: "ม้าลายกำลังกินหญ้าในทุ่ง", 42: "a bus"}, "no spaces between their words"),
        ([{"image_id": 7, "caption": "a", "prediction": "b"}], None, "caption and prediction.*--caption-field"),
        ([{f"field{at}": 1 for at in range(5000)}], None, r"no 'image_id'. It has: field0.*\.\.\..*--id-field"),
        ([{"image_id": 7, "caption": [101, 102]}], None, "a caption must be text"),
        ({7: "a zebra"}, REFERENCE_FILES["karpathy"], "pass --split test"),
        ({"0.jpg": "a dog"}, {"a/0.jpg": "a dog", "b/0.jpg": "a cat"}, "fits several images"),
        ({"train/0.jpg": "a dog"}, {"test/0.jpg": "a dog"}, "1 of the 1 images"),
    ],
    ids=range(15),
)
def test_an_ambiguous_file_gets_a_short_message(results, tmp_path, content, references, message):
    with pytest.raises(UserError, match=message) as error:
        results(content, references)
    assert len(str(error.value).replace(str(tmp_path), "")) < 300
