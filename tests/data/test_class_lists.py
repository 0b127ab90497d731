"""Class lists and word vectors as people write them."""

import pytest

from novelcap.data.class_lists import read_class_list
from novelcap.errors import UserError

AVAILABLE = {"n00000001": ["otter"], "n00000002": ["king crab", "alaska crab"], "n00000003": ["wok"]}


@pytest.mark.parametrize(
    "content",
    [
        "n00000001\nn00000002\n",
        "wnid\nn00000001\nn00000002\n",
        '"n00000001"\n"n00000002"\n',
        "id name\nn00000001 otter\nn00000002 king crab\n",
        "id,name\nn00000001,otter\nn00000002,king crab\n",
        '"Folder";"Label"\n"n00000001";"otter"\n"n00000002";"king crab"\n',
        "n00000001,otter,mammal\nn00000002,king crab,crustacean\n",
        "n00000001\totter\ta mammal, which swims\nn00000002\tking crab\t1300\n",
        ",wnid,family,class_name\n0,n00000001,weasels,otter\n1,n00000002,crabs,king crab\n",
        "0 n00000001 otter\n1 n00000002 king crab\n",
        "id,name\n7,otter\n8,king crab\n",
        "otter\nking crab\n",
    ],
    ids=range(12),
)
def test_a_class_list_however_it_was_saved(tmp_path, content):
    (tmp_path / "list.txt").write_text(content)
    assert read_class_list(tmp_path / "list.txt", AVAILABLE) == {"n00000001": ["otter"], "n00000002": ["king crab"]}


@pytest.mark.parametrize(
    "content",
    ["n00000003\twok, pan", "n00000003 wok, pan", 'n00000003,"wok, pan"', "id,name,synonyms\nn00000003,wok,pan"],
)
def test_a_class_may_have_several_forms(tmp_path, content):
    (tmp_path / "list.txt").write_text(content)
    assert read_class_list(tmp_path / "list.txt", AVAILABLE) == {"n00000003": ["wok", "pan"]}


def test_a_misspelt_first_line_is_no_header(tmp_path):
    (tmp_path / "list.txt").write_text("oter\nwok\n")
    with pytest.raises(UserError, match=r"line 1: there is no class folder 'oter'\. Did you mean 'otter'"):
        read_class_list(tmp_path / "list.txt", AVAILABLE)


@pytest.mark.parametrize("spelling", ["/c/en/{}", "{}_NOUN"])
def test_vectors_in_which_no_word_is_found_are_refused(project, spelling):
    (project.data / "vectors.txt").write_text("".join(f"{spelling.format(word)} 1 2\n" for word in ("star", "circle")))
    with pytest.raises(
        UserError, match=f"none of the captions' words. It writes its words as {spelling.format('star')}"
    ):
        project.plan().captioner.vocabulary.check()
