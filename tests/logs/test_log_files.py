"""Packed, empty and unfinished files."""

import json

import pytest
import zstandard
from support import save
from support_formats import CHAT

from edgeprobe.errors import EdgeprobeError
from edgeprobe.logs.corpus import read_logs

CUT = "logs whose last line is cut off (read up to the cut)"
LINE = json.dumps({"messages": CHAT}) + "\n"


def test_a_folder_gives_every_frame_of_its_zstandard_files(tmp_path):
    (tmp_path / "log.jsonl.zst").write_bytes(zstandard.compress(LINE.encode()) * 9)
    expected = read_logs([CHAT]).trajectories[0].messages
    assert [t.messages for t in read_logs(tmp_path).trajectories] == [expected] * 9


def test_a_cut_damaged_or_huge_zstandard_file_is_refused(tmp_path, monkeypatch):
    path, frame = tmp_path / "log.jsonl.zst", zstandard.compress(LINE.encode())
    for data in (frame + frame[:-5], frame + b"junk" * 4):
        path.write_bytes(data)
        with pytest.raises(EdgeprobeError, match="damaged or cut-off Zstandard"):
            read_logs(path)
    monkeypatch.setattr("edgeprobe.logs.checks.FILE_BYTES", 1000)
    path.write_bytes(zstandard.compress(b" " * 1001))
    with pytest.raises(EdgeprobeError, match="more than the limit"):
        read_logs(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_log_is_read_up_to_a_cut_at_any_byte_of_its_last_line(tmp_path, encoding):
    last = r'{"a": ["é🙂 \"\u00e9\\", -1.5e+3, true, null]}'
    whole, path = (LINE + last).encode(encoding), tmp_path / "log.jsonl"
    for size in range(len((LINE + "{").encode(encoding)), len(whole)):
        path.write_bytes(whole[:size])
        corpus = read_logs(path)
        assert (len(corpus.trajectories), corpus.notes, corpus.unread) == (1, {CUT: 1}, 0)


def test_a_conversation_with_a_message_a_line_is_read_up_to_its_cut(tmp_path):
    (tmp_path / "log").write_text("\n".join(map(json.dumps, CHAT))[:-5])
    (trajectory,) = read_logs(tmp_path / "log").trajectories
    assert trajectory.messages == read_logs([CHAT[:-1]]).trajectories[0].messages


@pytest.mark.parametrize(
    "text",
    [LINE + LINE[:50] + "\n" + LINE, LINE + "{oops, no}", json.dumps([CHAT, CHAT], indent=0)[:-40]],
    ids=["in the middle", "no JSON", "one document"],
)
def test_other_damage_is_not_taken_for_an_unfinished_log(tmp_path, text):
    (tmp_path / "log.jsonl").write_text(text)
    with pytest.raises(EdgeprobeError, match=r"log\.jsonl"):
        read_logs(tmp_path)


def test_empty_and_just_begun_files_stop_no_others(tmp_path):
    (tmp_path / "a.jsonl").touch()
    (tmp_path / "b.json").write_text("\n")
    save(tmp_path / "c.json", CHAT)
    assert read_logs(sorted(tmp_path.iterdir())).notes == {"empty files (left out)": 2}
    (tmp_path / "d.jsonl").write_text(LINE[:20])
    corpus = read_logs(tmp_path)
    assert [file.name for file in corpus.files] == ["c.json"]
    assert corpus.notes == {"empty files (left out)": 2, CUT: 1}
