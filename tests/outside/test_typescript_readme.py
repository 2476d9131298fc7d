"""The npm package's README, as it is printed."""

import os
import re

from lab import QUORATE, run, succeeds
from typescript import project


def test_its_examples_print_what_they_say(new_lab, tmp_path):
    readme = (project() / "node_modules/quorate/README.md").read_text()
    _, setup = re.findall(r"```sh\n(.*?)```", readme, re.DOTALL)
    program = "".join(re.findall(r"```js\n(.*?)```", readme, re.DOTALL))
    (tmp_path / "pay.mjs").write_text(program)
    (tmp_path / "node_modules").symlink_to(project() / "node_modules")

    # The lab starts the two servers, on free ports.
    lab = new_lab().dev()
    (tmp_path / "quorate-dev").symlink_to(lab.folder)
    start, *commands, serve = setup.splitlines()
    assert (start, serve) == ("quorate dev &", "quorate gateway &")
    variables = {**os.environ, "PATH": f"{QUORATE.parent}:{os.environ['PATH']}"}
    succeeds(run("bash", "-ec", "\n".join(commands), cwd=tmp_path, env=variables))

    printed = succeeds(run("node", "pay.mjs", lab.gateway().url, cwd=tmp_path)).splitlines()
    assert printed == re.findall(r"// prints: (.*)", program)
    assert printed[0] == "invoice-17 shop 250n"
