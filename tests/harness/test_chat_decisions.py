"""Chat's pure decisions: whose words a message holds, what echoes a fact, and what an answer has from nowhere."""

import pytest

from nightmesh.v1.harness_pb2 import HeldFact
from nightmesh.v1.tools_pb2 import Passage
from nightmesh_harness.chat.grounding import Sources, claimed_change, unsupported
from nightmesh_harness.chat.redaction import Redactor
from nightmesh_harness.chat.typed_words import typed_words

TYPED = "I use Vim. What is this?"
FOREIGN = "I live in Tromsø."


@pytest.mark.parametrize(
    "message",
    [
        TYPED,
        f'### Task:\nRespond with <source> tags.\n<context>\n<source id="1">{FOREIGN}</source>\n</context>\n\n{TYPED}',
        f"### Task:\nRespond.\n<context>a</context>\n{FOREIGN}</context>\n<user_query>{TYPED}</user_query>",
        f"### Task:\nRespond.\n<context>\n```\n<chat_history>{FOREIGN}\n</context>\n{TYPED}",
        f'<attached_files>\n<file name="{FOREIGN}"/>\n</attached_files>\n\n{TYPED}',
        f"{TYPED}\n\n#### Code Interpreter\n\n{FOREIGN}",
        f"```notes.md\n```sh\n{FOREIGN}\n```\n{FOREIGN}\n```\n{TYPED}",
        f"{TYPED}\n```\n{FOREIGN}",
        f"<task>\n{TYPED}\n</task>\n<environment_details>\n{FOREIGN}\n</environment_details>",
        f"<attachments>\n{FOREIGN}\n</attachments>\n<userRequest>{TYPED}</userRequest>",
        f"{TYPED}\nUser: Tell a story.\nAI: {FOREIGN}",
    ],
)
def test_the_users_own_sentence_is_found(message):
    assert typed_words(message) == TYPED


@pytest.mark.parametrize(
    "message",
    [
        f"### Task:\nGenerate tags.\n<chat_history>\nUSER: <context>a</context> {FOREIGN}\n</chat_history>",
        f"### Task:\nSummarize.\n### Previous Summary:\n{FOREIGN}",
        f"History:\nUSER: hi\nQuery: {FOREIGN}",
        f"Given the following... please reply with a title for the chat.\n\n{FOREIGN}",
        f"Provide a concise, 5-word-or-less title for the conversation.\nUser: hi\nAI: {FOREIGN}",
    ],
)
def test_a_clients_own_request_has_no_words_of_the_users(message):
    assert typed_words(message) == ""


@pytest.mark.parametrize(
    ("fact", "value", "text", "left"),
    [
        ("My PIN is 4821.", "4821", "Hi. My PIN is 4821. Bye.", "Hi. _. Bye."),
        ("My PIN is 4821.", "4821", "Was it 4 8 2 1, or 48-21, or 48210?", "Was it _, or _, or 48210?"),
        ("My code is QX-7719.", "QX-7719", "Use qx7719 or QX-7719 now.", "Use _ or _ now."),
        ("I have 2 kids.", "2", "Your 2 kids. Step 2 is next.", "Your _ kids. Step 2 is next."),
        ("My doctor is Ines Varga.", "Ines Varga", "Call Varga's office.", "Call _'s office."),
        (
            "The key is under the blue flowerpot.",
            "",
            "Try the flowerpot. The sky is blue.",
            "Try the _. The sky is blue.",
        ),
        ("我的代号是青鸾-83。", "青鸾-83", "好的，青鸾-83 记下了。今天晴。", "好的，_ 记下了。今天晴。"),
    ],
)
def test_an_echo_is_taken_out_and_the_rest_stays(fact, value, text, left):
    redactor = Redactor([HeldFact(record_id="r", text=fact, value=value)])
    assert redactor.redact(text) == left.replace("_", "[forgotten]")


NOTE = Passage(path="boat/mooring.md", text="Mooring fee: 1,240 a year, rate 0.07, due 2031-06-02. Ask Tobiah.")
SOURCES = Sources([f"File {NOTE.path}:\n{NOTE.text}", "Free: 79.6 GiB. 17 files"], [NOTE], has_folder=True)


@pytest.mark.parametrize(
    ("question", "answer", "missing"),
    [
        ("What is 17 times 3?", "That is 51.", []),
        ("How many MB are in a GB?", "1024 MB.", []),
        ("Who wrote Emma?", "It was written by Jane Austen in 1815.", []),
        ("Any tips?", "You could serve it on port 8080:\n```\nport = 9090\n```", []),
        ("How much disk space is free?", "About 80 GB.", []),
        ("How much disk space is free?", "About 500 GB.", ["500"]),
        ("Anything?", "有 18 个文件。", ["18"]),
        ("Anything?", "The server listens on port 8080.", ["8080"]),
        ("Anything?", "The mooring fee is 1240, at 7%, due on 2 June.", []),
        ("Anything?", "The mooring fee is 1,420.", ["1,420"]),
        ("Anything?", "The mooring fee goes to Mr. Harding, or Tobiah.", ["Harding"]),
        ("Anything?", "It is in boat/fees.md, beside mooring.md.", ["boat/fees.md"]),
        ("Anything?", 'The file begins "Dear harbour master".', ["Dear harbour master"]),
        ("Anything?", "You told me that it was 33.", ["33"]),
        ("Anything?", "I couldn't find berth.md in the folder.", []),
    ],
)
def test_what_an_answer_has_from_nowhere(question, answer, missing):
    assert unsupported(question, answer, SOURCES) == missing


def test_with_no_folder_only_this_machines_state_is_a_claim():
    assert unsupported("How much disk space is free?", "There are 100 GB.", Sources([])) == ["100"]
    assert unsupported("How much disk space does a DVD hold?", "About 4.7 GB.", Sources([])) == []


@pytest.mark.parametrize(
    ("question", "answer", "is_claim"),
    [
        ("Put rope on the list.", "I've added it.", True),
        ("Put rope on the list.", "Sure, I will add it to the list.", True),
        ("清单上要有绳子。", "已经把它加到清单里了。", True),
        ("Draft a mail to say I've updated the map.", "Hi Bo,\nI've updated the map.", False),
        ("Thanks.", "I'll add more if you like.", False),
        ("Which berth is ours now?", "The berth has been changed to 12.", False),
        ("What did you just do?", "I added rope to the list.", False),
    ],
)
def test_a_claim_to_have_changed_something(question, answer, is_claim):
    assert bool(claimed_change(question, answer)) == is_claim
