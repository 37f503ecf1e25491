# shellcheck shell=bash
# Sourced from the project's root, after packages.sh: the Python tools, in a virtual environment.

python_tools=$PWD/build/python/bin

install_python_tools() {
    cmp --quiet scripts/requirements.txt "$python_tools/../requirements.txt" && return
    install_packages python3-venv
    python3 -m venv "$python_tools/.."
    "$python_tools/pip" install --quiet --disable-pip-version-check --requirement scripts/requirements.txt
    cp scripts/requirements.txt "$python_tools/.."
}
