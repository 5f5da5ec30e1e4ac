"""A project's `.env`, which fills in the variables that are not set."""

from io import StringIO
from pathlib import Path

from dotenv import load_dotenv

from roundel_project.findings import BadProject, FileFinding, UnreadableSource
from roundel_project.sources import read_text


def load_env_file(project: Path) -> None:
    try:
        if (file := project / ".env").is_file():
            load_dotenv(stream=StringIO(read_text(file)), interpolate=False)
    except UnreadableSource as error:
        raise BadProject([FileFinding(".env", error.line, "", str(error))]) from None
