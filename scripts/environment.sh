# Set-up for the scripts, which source this file from the root of the checkout.

venv=${VENV:-.venv}
python=$venv/bin/python

make_venv() {
    for candidate in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$candidate" -m venv --clear "$venv"
            return
        fi
    done
    echo "polyjit needs Python 3.11 or later. Install it, or name it in PYTHON." >&2
    return 1
}

# By trial, because a compiler may be there without the C library's headers.
has_c_compiler() {
    for compiler in "${POLYJIT_CC:-cc}" gcc clang; do
        if echo '#include <math.h>' | eval "$compiler -E -x c -" >/dev/null 2>&1; then
            return
        fi
    done
    return 1
}

# install_polyjit [EXTRA]: does nothing while pyproject.toml is as it was at the last install. NUMPY_VERSION pins NumPy.
install_polyjit() {
    extras=${1:-}
    has_c_compiler || extras=${extras:+$extras,}cc
    stamp=$venv/installed-$extras${NUMPY_VERSION:-}.toml
    if ! cmp -s pyproject.toml "$stamp" || [ ! -x "$python" ]; then
        "$python" -m pip --version >/dev/null 2>&1 || make_venv
        echo "Installing polyjit${extras:+[$extras]} into $venv" >&2
        "$python" -m pip install --quiet --disable-pip-version-check --editable ".${extras:+[$extras]}" \
            ${NUMPY_VERSION:+"numpy==$NUMPY_VERSION.*"}
        cp pyproject.toml "$stamp"
    fi
}
