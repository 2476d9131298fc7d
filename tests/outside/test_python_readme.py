"""The Python package's manual, run as it is printed."""

import re
import shlex
import sqlite3
from contextlib import closing

from lab import ROOT, run, succeeds
from python_package import SOURCE, python, quorate

MANUAL = (SOURCE / "README.md").read_text()
EXAMPLES = "\n".join(re.findall(r"^```python\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE))


def test_the_examples_print_what_they_say(new_lab, tmp_path):
    (tmp_path / "quorate-dev").symlink_to(new_lab().dev().folder)
    printed = succeeds(run(python(), "-W", "error", "-c", EXAMPLES, cwd=tmp_path))
    assert printed.splitlines() == re.findall(r"# prints: (.+)", EXAMPLES)

    mirror, *options = shlex.split(re.search(r"^python (.+)", MANUAL, re.MULTILINE)[1])
    succeeds(run(python(), ROOT / mirror, *options, cwd=tmp_path))
    _, file, query = shlex.split(re.search(r"^sqlite3 .+", MANUAL, re.MULTILINE)[0])
    with closing(sqlite3.connect(tmp_path / file)) as database:
        assert dict(database.execute(query)) == {"alice": "650", "shop": "350"}


def test_it_names_every_method_and_exception():
    methods = [name for name in dir(quorate.Client) if not name.startswith("_")]
    errors = [name for name in dir(quorate.errors) if name.endswith("Error")]
    assert {"transfer", "RefusedError"} <= {*methods, *errors}
    assert [name for name in methods + errors if f"`{name}`" not in MANUAL] == []


def test_the_wheel_has_its_types():
    (folder,) = python().parents[1].glob("lib/*/site-packages/quorate")
    assert {"py.typed", "_native.pyi"} <= {file.name for file in folder.iterdir()}
