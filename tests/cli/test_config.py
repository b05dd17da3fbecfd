import pytest
import typer

from fedsc.errors import InputError
from fedsc_cli import config
from fedsc_cli.main import app

TEXT = "threads = 2\n[site]\nout = 'C:\\résultats'\ndata = ['a=x.csv', 'b=y.csv']\n[site.run]\nonce = true\n"


@pytest.fixture(scope="module")
def command():
    return typer.main.get_command(app)


def parsed(command, path, environment, *arguments):
    defaults = config.defaults(command, path, environment)["site"]["run"]
    return (
        command.commands["site"]
        .commands["run"]
        .make_context("run", [*arguments], default_map=defaults)
        .params
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_means_the_same_however_it_was_saved(command, tmp_path, encoding, newline):
    (path := tmp_path / "fedsc.toml").write_text(TEXT, encoding=encoding, newline=newline)
    flags = parsed(command, path, {})
    assert (flags["threads"], str(flags["out"]), flags["once"]) == (2, "C:\\résultats", True)
    assert list(flags["data"]) == ["a=x.csv", "b=y.csv"]


def test_a_flag_beats_a_variable_which_beats_the_file(command, tmp_path):
    (path := tmp_path / "fedsc.toml").write_text(TEXT)
    environment = {"FEDSC_THREADS": "3", "FEDSC_DATA": "my rows.csv", "FEDSC_ONCE": "false"}
    flags = parsed(command, path, environment)
    assert (flags["threads"], list(flags["data"]), flags["once"]) == (3, ["my rows.csv"], False)
    assert parsed(command, path, environment, "--threads", "4")["threads"] == 4


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"[site]\ncoordinater = 'x'", "Did you mean coordinator"),
        (b"[sight]\nout = 'x'", "no command"),
        (b"[job]\nlisten = 'x'", "no flag"),
        (b'out = "C:\\temp"', "single quotes"),
        (b'out = "C:\\data"', "single quotes"),
        ("out = \u201cx\u201d".encode(), "straight quotes"),
        ("out = 'é'".encode("cp1252"), "UTF-8"),
        (b"out = ['a', 'b']", "one value"),
        (b"out = ''", "out is empty"),
        (b"```toml\nout = 'x'\n```", "lines of ```"),
        ("out =\u00a0'x'".encode(), "line 1.*no-break space"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cure(command, tmp_path, content, words):
    (path := tmp_path / "fedsc.toml").write_bytes(content)
    with pytest.raises(InputError, match=words):
        config.defaults(command, path, {})


def test_the_config_flag_may_stand_anywhere():
    for arguments in (["--config", "a", "site", "run"], ["site", "run", "--config=a"]):
        rest, path = config.take_path(arguments, {"FEDSC_CONFIG": "b"})
        assert (rest, path.name) == (["site", "run"], "a")
