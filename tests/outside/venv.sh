# shellcheck shell=bash
# Sourced from the root of the repository. Puts the pinned Python packages on the path, installing them if need be.

venv=$PWD/target/venv
requirements=tests/outside/requirements.txt
# The copy is made last, so an install that was cut short is done again.
if ! cmp -s "$requirements" "$venv/requirements.txt" || [[ ! -x $venv/bin/python ]]; then
    deploy/need python3-venv
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement "$requirements"
    cp "$requirements" "$venv/requirements.txt"
fi
export PATH=$venv/bin:$PATH PYTHONPYCACHEPREFIX=$PWD/target/cache/python
