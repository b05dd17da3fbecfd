import os
import subprocess
import sys

import pytest

from fedsc.errors import InputError

POLISH = "id,a,b\nŁukasz,1,2\nŤuk,3,4\n"


def test_a_file_that_is_not_unicode_gets_a_note_whose_flag_cures_it(read):
    table = read(POLISH.encode("cp1250"))
    assert table.rows.tolist() == [[1, 2], [3, 4]]
    assert "read as latin-1" in table.notes[0] and "--encoding cp1250" in table.notes[0]
    table = read("id,€,µg\nx,1,2\n".encode("cp1252"))
    assert table.features == ("€", "µg") and "read as windows-1252" in table.notes[0]
    assert list(read(POLISH.encode("cp1250"), encoding="cp1250").ids) == ["Łukasz", "Ťuk"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_needs_no_flag_and_gets_no_note(read, encoding):
    table = read(POLISH.encode(encoding))
    assert list(table.ids) == ["Łukasz", "Ťuk"]
    assert "--encoding" not in " ".join(table.notes)


def test_with_noise_no_code_page_is_guessed(read):
    with pytest.raises(InputError, match="--encoding cp1252"):
        read(POLISH.encode("cp1250"), noised=True)
    assert read(POLISH.encode("cp1250"), noised=True, encoding="cp1250").ids[0] == "Łukasz"


def test_a_control_character_does_not_hide_the_encoding(read):
    assert list(read("id,a,b\nZoé\x1b,1,2\n".encode("cp1252")).ids) == ["Zoé\x1b"]


def test_a_given_encoding_is_strict(read):
    with pytest.raises(InputError, match="line 2 is not utf-8 text"):
        read(POLISH.encode("cp1250"), encoding="utf-8")
    for name in ("latin-0.5", "hex"):
        with pytest.raises(InputError, match="is not known"):
            read(POLISH, encoding=name)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late(read, encoding):
    content = "id,a,b\n" + "".join(f"p{n},1.5,2\n" for n in range(40_000)) + "Zoé,3,4\n"
    assert read(content.encode(encoding)).ids[-1] == "Zoé"


def test_any_name_can_be_printed_in_any_code_page(tmp_path):
    (tmp_path / "a.csv").write_text("id,β-actin,b\nx,1,2\ny,3,4\n", encoding="utf-8")
    command = [sys.executable, "-m", "fedsc_cli", "inspect", tmp_path / "a.csv"]
    done = subprocess.run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert rb"\u03b2-actin" in done.stdout
